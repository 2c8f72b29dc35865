//! Names as people type them.

/// `name` without what people vary freely: letter case, `_` and `-`.
pub(crate) fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// The end of a message about an unknown name: the nearest of the valid ones.
pub(crate) fn suggestion<S: AsRef<str>>(name: &str, valid: impl IntoIterator<Item = S>) -> String {
    // The distance takes quadratic time, and no valid name is this long.
    let name: String = name.to_lowercase().chars().take(200).collect();
    let nearest = valid.into_iter().min_by_key(|candidate| strsim::osa_distance(&name, candidate.as_ref()));
    nearest.map(|nearest| format!("; the nearest valid name is `{}`", nearest.as_ref())).unwrap_or_default()
}

/// `word` as one argument of a shell command.
pub(crate) fn quoted(word: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}
