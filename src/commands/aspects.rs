//! `weave aspects`: lists the built-in aspects, or prints one.

use crate::io::aspects::{BUILTIN_ASPECTS, find_builtin, format_builtin_names};
use crate::io::output::print_text;
use anyhow::{Context, Result};
use weaver::Aspect;

pub fn execute(name: Option<&str>) -> Result<()> {
    if let Some(name) = name {
        let builtin = find_builtin(name)
            .with_context(|| format!("there is no built-in aspect `{name}`; there are {}", format_builtin_names()))?;
        return print_text(builtin.text);
    }
    let name_width = BUILTIN_ASPECTS.iter().map(|builtin| builtin.name.len()).max().unwrap_or(0);
    let mut listing = String::new();
    for builtin in BUILTIN_ASPECTS {
        let aspect = Aspect::parse(builtin.name, builtin.text)?;
        listing += &format!("{:name_width$}  {}\n", builtin.name, aspect.description());
    }
    print_text(&(listing + "\n`weave aspects NAME` prints one, with its parameters.\n"))
}
