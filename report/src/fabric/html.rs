//! A fabric's report as one self-contained page.

use minijinja::context;

use super::heat::HeatMap;
use super::{Report, Test, table};

pub fn render(report: &Report) -> String {
    let section = |test: &Test| {
        context! {
            title => test.title(),
            limit => test.limit.map(|limit| limit.to_string()),
            summary => table::summary(test),
            heat => (!test.results.is_empty()).then(|| HeatMap::of(test, &report.ports)),
            tables => table::tables(test),
        }
    };
    let findings = report.findings.iter().map(|finding| (finding.symptom.verdict(), &finding.message));
    let page = context! {
        verdict => report.verdict(),
        started => report.started,
        seconds => report.seconds,
        interrupted => report.interrupted,
        hosts => report.hosts.len(),
        findings => findings.collect::<Vec<_>>(),
        remarks => report.remarks,
        sections => report.tests.iter().map(section).collect::<Vec<_>>(),
        ports => table::port_table(&report.ports),
        environment => report.environment,
        style => concat!(include_str!("../page/report.css"), include_str!("../page/fabric.css")),
    };
    // The name's extension turns escaping on.
    let rendered =
        minijinja::Environment::new().render_named_str("fabric.html", include_str!("../page/fabric.html"), page);
    rendered.expect("the template fits the data")
}
