//! Compresses C source with Brotli at a fast and a thorough quality, and decompresses it.

use brotli::enc::BrotliEncoderParams;
use workloads::{digest, mix, workload};

fn work(text: &str) -> u64 {
    let mut sum = 0;
    for (quality, share) in [(5, 1), (10, 16)] {
        let plain = &text.as_bytes()[..text.len() / share];
        let params = BrotliEncoderParams { quality, ..Default::default() };
        let (mut packed, mut unpacked) = (Vec::new(), Vec::new());
        brotli::BrotliCompress(&mut &*plain, &mut packed, &params).unwrap();
        brotli::BrotliDecompress(&mut &*packed, &mut unpacked).unwrap();
        assert!(unpacked == plain);
        sum = mix(sum, digest(&packed));
    }
    sum
}

workload!(work);
