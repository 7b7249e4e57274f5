//! Hides words that look like keys or tokens, whatever stands before them.

use super::REDACTED;

const MIN_BYTES: usize = 20;

/// In random base64, three of five neighbours differ in class. In names and paths, under one of three do.
fn is_random(word: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_uppercase(), byte.is_ascii_lowercase());
    let classes: Vec<_> = word.bytes().filter(u8::is_ascii_alphanumeric).map(class).collect();
    let changes = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let has_all = [(true, false), (false, true), (false, false)].iter().all(|class| classes.contains(class));
    classes.len() >= MIN_BYTES && has_all && changes * 5 >= classes.len() * 2
}

/// Hexadecimal IDs stay, since they tie a container's lines together.
pub fn without_random_words(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "+/_-".contains(c);
    let mut shown = String::with_capacity(text.len());
    for part in text.split_inclusive(|c| !is_in_word(c)) {
        let word = part.trim_end_matches(|c| !is_in_word(c));
        shown.extend([if is_random(word) { REDACTED } else { word }, &part[word.len()..]]);
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_go_and_names_stay() {
        assert_eq!(without_random_words("got q7Xk2/Lm9Pz4+Rt8Wv1Yb6Nc3Hd==, é"), "got [redacted]==, é");
        for text in [
            "/var/lib/kubelet/pods/0b5c7e1a-93d2-4f60-8a17-c2e94d5b7f38/volumes",
            "InPlacePodVerticalScalingExclusiveCPUs2=true",
            "id=3f9a1c7e5b2d48f6a0c9e1b7d5f3a8c2 at 2026-05-01T03:12:40Z",
        ] {
            assert_eq!(without_random_words(text), text);
        }
    }
}
