//! A bench report as one self-contained page.

use minijinja::context;

use super::chart::Chart;
use super::{Measurement, Report, Verdict, table};

pub fn render(report: &Report) -> String {
    let is_one_section =
        |a: &Measurement, b: &Measurement| (a.bench.measure, a.bench.route()) == (b.bench.measure, b.bench.route());
    let page = context! {
        report,
        sections => report.results.chunk_by(is_one_section).map(section).collect::<Vec<_>>(),
        failed => report.has(Verdict::Fail),
        incomplete => report.has(Verdict::NotRun),
        judged => report.has(Verdict::Pass),
        style => concat!(include_str!("../page/report.css"), include_str!("../page/bench.css")),
    };
    // The name's extension turns escaping on.
    let rendered =
        minijinja::Environment::new().render_named_str("bench.html", include_str!("../page/bench.html"), page);
    rendered.expect("the template fits the data")
}

fn section(results: &[Measurement]) -> minijinja::Value {
    let bench = &results[0].bench;
    let row = |result: &Measurement| {
        context! { cells => table::cells(result), notes => table::notes(result), verdict => result.verdict }
    };
    context! {
        measure => bench.measure,
        route => bench.route(),
        chart => Chart::of(bench.measure, &Vec::from_iter(results)),
        headings => table::headings(bench.measure),
        rows => results.iter().map(row).collect::<Vec<_>>(),
    }
}
