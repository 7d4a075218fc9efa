//! Formats a number without `core::fmt`, which is larger than any of the samples.

/// Large enough for any `i32`.
pub const DIGIT_LIMIT: usize = 11;

#[inline(never)]
pub fn decimal(number: i32, text: &mut [u8; DIGIT_LIMIT]) -> &[u8] {
    let (mut start, mut rest) = (DIGIT_LIMIT, number.unsigned_abs());
    while start == DIGIT_LIMIT || rest > 0 {
        start -= 1;
        text[start] = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    if number < 0 {
        start -= 1;
        text[start] = b'-';
    }
    &text[start..]
}
