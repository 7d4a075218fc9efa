//! Formats hints that suggest known names for an unknown one.

/// Returns up to three of `candidates` that resemble `unknown_name`, best first.
///
/// A candidate with a small edit distance ranks before one that only contains `unknown_name`.
pub fn find_nearest_names<S: AsRef<str>>(unknown_name: &str, candidates: impl IntoIterator<Item = S>) -> Vec<String> {
    let unknown_name = unknown_name.to_lowercase();
    let mut ranked: Vec<(usize, String)> = Vec::new();
    for candidate in candidates {
        let (name, lowercase) = (candidate.as_ref(), candidate.as_ref().to_lowercase());
        let last_part = lowercase.rsplit([':', '.']).next().unwrap_or_default();
        let measure_distance = |other: &str| match other.len().abs_diff(unknown_name.len()) {
            0..4 if unknown_name.len() < 200 => strsim::osa_distance(&unknown_name, other),
            _ => usize::MAX,
        };
        let distance = measure_distance(&lowercase).min(measure_distance(last_part));
        if distance <= (unknown_name.len() / 3).max(1) && distance < unknown_name.len() {
            ranked.push((distance, name.to_owned()));
        } else if unknown_name.len() > 2 && lowercase.contains(&unknown_name) {
            ranked.push((100 + name.len(), name.to_owned()));
        }
    }
    ranked.sort();
    ranked.dedup();
    ranked.into_iter().take(3).map(|(_, name)| name).collect()
}

/// Formats a hint for `unknown_name`: the nearest of `known`, or else a list of them.
pub fn suggest<S: AsRef<str>>(unknown_name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<_> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    match find_nearest_names(unknown_name, &known).first() {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None if known.len() == 1 => format!("expected `{}`", known[0]),
        None => format!("expected one of {}", format_name_list(&known)),
    }
}

/// Formats a hint from the result of [`find_nearest_names`].
pub fn format_nearest_names(nearest_names: &[String]) -> String {
    format!(
        "the nearest {} {}",
        if nearest_names.len() == 1 { "name is" } else { "names are" },
        format_name_list(nearest_names)
    )
}

/// Formats the first 24 of `names` in backticks, separated by commas.
pub fn format_name_list<S: AsRef<str>>(names: &[S]) -> String {
    let quoted: Vec<_> = names.iter().take(24).map(|name| format!("`{}`", name.as_ref())).collect();
    quoted.join(", ") + if names.len() > quoted.len() { ", ..." } else { "" }
}
