//! Comparing names as people do.

use std::cmp::Ordering;

/// Letter case and the choice of space, hyphen or underscore do not count.
pub fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-', '\u{a0}'], "_")
}

/// Orders numbers inside names by their value, so that `lr=0.03` precedes `lr=0.1` and `2` precedes `10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn pieces(text: &str) -> impl Iterator<Item = (Option<f64>, &[u8])> {
        let numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
        let value =
            move |piece: &[u8]| str::from_utf8(piece).ok().filter(|_| numeric(&piece[0]))?.parse().ok();
        text.as_bytes().chunk_by(move |a, b| numeric(a) == numeric(b)).map(move |piece| (value(piece), piece))
    }
    pieces(a).partial_cmp(pieces(b)).unwrap_or_else(|| a.cmp(b))
}

/// Turns each absolute path in a setting into its file's name in the working folder.
pub fn without_folders(word: &str) -> String {
    let shortened = |piece: &str| match std::path::Path::new(piece.trim_start()) {
        path if path.is_absolute() && path.file_name().is_some() => {
            format!("./{}", path.file_name().unwrap_or_default().display())
        }
        _ => piece.to_owned(),
    };
    word.split_inclusive(['=', '\'', '"']).map(shortened).collect()
}

/// Keeps a path's last name, since a shared file must not tell where its maker keeps things. Other text stays.
pub fn without_folder(path: &str) -> &str {
    let is_path = path.starts_with(['/', '.', '~']);
    if is_path { path.trim_end_matches('/').rsplit('/').next().unwrap_or(path) } else { path }
}

/// Lists the first `shown` names, and counts the rest.
pub fn first_of(names: impl IntoIterator<Item = impl ToString>, shown: usize) -> String {
    let mut names = names.into_iter();
    let first = Vec::from_iter(names.by_ref().take(shown).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Writes a number with a noun whose plural ends in s.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
