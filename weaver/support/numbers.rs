//! Arithmetic that Rust has and WebAssembly 1.0 lacks. No function here accesses memory.

macro_rules! casts {
    ($($to:ident)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("float_as_", stringify!($to)))]
            extern "C" fn cast(value: f64) -> $to {
                // The bounds are tested explicitly, because `rebuild` lowers a saturating conversion to one that does
                // not saturate.
                match value {
                    _ if value.is_nan() => 0,
                    _ if value <= $to::MIN as f64 => $to::MIN,
                    _ if value >= $to::MAX as f64 => $to::MAX,
                    _ => unsafe { value.to_int_unchecked() },
                }
            }
        };
    )*};
}
casts!(i32 u32 i64 u64);

#[unsafe(no_mangle)]
pub extern "C" fn float_min(a: f64, b: f64) -> f64 {
    if b < a || a.is_nan() { b } else { a }
}

#[unsafe(no_mangle)]
pub extern "C" fn float_max(a: f64, b: f64) -> f64 {
    if b > a || a.is_nan() { b } else { a }
}

/// Computes `a % b` by long division. Each subtrahend is at least half of `remainder`, so each subtraction is exact.
#[unsafe(no_mangle)]
pub extern "C" fn float_remainder(a: f64, b: f64) -> f64 {
    if !a.is_finite() || b.is_nan() || b == 0.0 {
        return f64::NAN;
    }
    let (mut remainder, mut divisor) = (a.abs(), b.abs());
    while divisor * 2.0 <= remainder {
        divisor *= 2.0;
    }
    while remainder >= b.abs() {
        if remainder >= divisor {
            remainder -= divisor;
        }
        divisor /= 2.0;
    }
    remainder.copysign(a)
}

/// SplitMix64's output function.
#[unsafe(no_mangle)]
pub extern "C" fn mix_seed(seed: u64) -> u64 {
    let mixed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}
