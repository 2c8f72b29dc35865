//! A profile's deviations as a Markdown page for the driver's maintainers.

use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};
use std::iter;

use super::{Deviation, Pattern, Profile, ProfileFile, Symptom};
use crate::spelling::quoted;

/// The profile of the device that `--guest` provides.
const GUEST_PROFILE: &str = "rxe";

impl Profile {
    /// Every deviation, with its reason, versions, symptoms and the command that shows it.
    pub fn faults_page(&self) -> String {
        Page(self).to_string()
    }
}

struct Page<'a>(&'a Profile);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(profile) = self;
        let files = || profile.layers.iter().map(|layer| &layer.0);
        let mut faults: Vec<_> = files().flat_map(|file| file.deviations.iter().map(move |it| (it, file))).collect();
        faults.retain(|(fault, _)| fault.same_fault_as.is_none());
        let in_guest = files().any(|file| file.name.as_deref() == Some(GUEST_PROFILE));

        writeln!(f, "# Known faults of {}\n", text(profile.name()))?;
        writeln!(
            f,
            "Generated from the profile by `verbcheck profile faults`; to change this page, change the profile.\n"
        )?;
        if faults.is_empty() {
            return writeln!(f, "The profile records no deviation.");
        }
        writeln!(
            f,
            "Each command runs the cases with the generic profile, which excuses nothing and skips nothing, so"
        )?;
        writeln!(f, "that they fail and print what they expected beside what they observed.")?;
        if in_guest {
            writeln!(f, "`--guest` boots a disposable SoftRoCE machine; leave it and `--kernel` out to use this one.")?;
        }
        writeln!(f, "\n| | Fault | Linux | rdma-core |\n|---|---|---|---|")?;
        for (number, (fault, file)) in (1..).zip(&faults) {
            let [kernels, libraries] = versions(fault, file).map(|versions| listed(&versions));
            writeln!(f, "| {number} | [{}](#fault-{number}) | {kernels} | {libraries} |", text(&fault.title))?;
        }
        (1..).zip(&faults).try_for_each(|(number, (fault, file))| write_fault(f, number, fault, file, in_guest))
    }
}

fn write_fault(
    f: &mut Formatter<'_>,
    number: u32,
    fault: &Deviation,
    file: &ProfileFile,
    in_guest: bool,
) -> fmt::Result {
    let [kernels, libraries] = versions(fault, file);
    writeln!(f, "\n<a id=\"fault-{number}\"></a>\n\n## {number}. {}\n\n{}\n", text(&fault.title), text(&fault.why))?;
    writeln!(f, "- Profile entry: {}{}", code(&fault.id), if fault.untriaged { ", not yet triaged" } else { "" })?;
    writeln!(f, "- Linux: {}; rdma-core: {}", listed(&kernels), listed(&libraries))?;
    let cases = distinct(entries(fault, file).flat_map(|entry| &entry.cases).map(|case| code(case.as_str())));
    writeln!(f, "- Cases: {}", cases.join(", "))?;
    if let Some(function) = &fault.kernel_error {
        writeln!(f, "- **The kernel logs an error in {}.** The machine may not survive it.", code(function))?;
    }
    if fault.racy {
        writeln!(f, "- It does not show on every run.")?;
    }
    // Entries for the same cases differ in what each kernel shows.
    for entry in entries(fault, file).filter(|entry| entry.cases == fault.cases) {
        let is_limited = !entry.kernels.is_empty() && entry.kernels != kernels;
        let place = if is_limited { format!(" on {}", listed(&entry.kernels)) } else { String::new() };
        for Symptom { check, expected, observed } in &entry.symptoms {
            let observed: Vec<_> = observed.as_slice().iter().map(|value| code(value)).collect();
            let expected = expected.as_deref().map(|value| format!(", not {}", code(value))).unwrap_or_default();
            writeln!(f, "- Symptom{place}: {} is {}{expected}", code(check.as_str()), observed.join(" or "))?;
        }
    }

    // An indented block has no fence that its text could close.
    write!(f, "\nTo see it:\n\n    verbcheck run --profile generic --strict --tier full")?;
    match (in_guest, kernels.last()) {
        (true, Some(kernel)) => write!(f, " --guest --kernel {}", quoted(&one_line(kernel)))?,
        (true, None) => write!(f, " --guest")?,
        (false, _) if fault.kernel_error.is_some() => write!(f, " --unsafe")?,
        (false, _) => {}
    }
    if fault.racy {
        write!(f, " --repeat 20")?;
    }
    writeln!(f, " {}", quoted(&one_line(fault.cases.first().map_or("", filter))))
}

/// The fault's own entry, and those that pin further symptoms of it.
fn entries<'a>(fault: &'a Deviation, file: &'a ProfileFile) -> impl Iterator<Item = &'a Deviation> {
    iter::once(fault).chain(file.deviations.iter().filter(|other| other.same_fault_as.as_ref() == Some(&fault.id)))
}

/// The kernels and the rdma-core releases on which the fault was seen.
fn versions(fault: &Deviation, file: &ProfileFile) -> [Vec<String>; 2] {
    let seen = |limit: fn(&Deviation) -> &[String], measured: &[String]| {
        let each = entries(fault, file).map(limit).flat_map(|only| if only.is_empty() { measured } else { only });
        distinct(each.cloned())
    };
    [seen(|entry| &entry.kernels, &file.measured_kernels), seen(|entry| &entry.rdma_core, &file.measured_rdma_core)]
}

/// Each text once, in the order in which it first comes.
fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}

fn listed(versions: &[String]) -> String {
    if versions.is_empty() { "not stated".into() } else { text(&versions.join(", ")) }
}

/// A filter is a part of a name, so the longest stretch without a wildcard selects at least the pattern's cases.
fn filter(pattern: &Pattern) -> &str {
    pattern.as_str().split('*').max_by_key(|stretch| stretch.len()).unwrap_or_default().trim_start_matches('-')
}

fn one_line(raw: &str) -> String {
    raw.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Prose that Markdown shows as it was written.
fn text(raw: &str) -> String {
    let letters: Vec<char> = one_line(raw).chars().collect();
    let is_in_word = |at: usize| letters.get(at).is_some_and(|letter| letter.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        let is_markup = match letter {
            // Within a word, as in most verbs names, it starts no emphasis.
            '_' => !(is_in_word(at.wrapping_sub(1)) && is_in_word(at + 1)),
            '-' | '+' => at == 0,
            _ => "\\`*[]<>&|#~$".contains(letter),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(letter);
    }
    escaped
}

/// A code span, fenced by more backticks than it holds.
fn code(raw: &str) -> String {
    let fence = "`".repeat(raw.matches('`').count() + 1);
    let padding = if raw.is_empty() || raw.contains('`') { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", one_line(raw))
}
