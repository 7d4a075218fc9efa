//! Renders Markdown as HTML with pulldown-cmark, with and without its extensions.

use pulldown_cmark::{Options, Parser, html};
use workloads::{digest, mix, workload};

const PASSES: usize = 400;

fn work(text: &str) -> u64 {
    let mut page = String::new();
    let mut sum = 0;
    for options in [Options::empty(), Options::all()].repeat(PASSES / 2) {
        page.clear();
        html::push_html(&mut page, Parser::new_ext(text, options));
        sum = mix(sum, page.len() as u64);
    }
    mix(sum, digest(page.as_bytes()))
}

workload!(work);
