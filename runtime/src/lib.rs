//! Runs woven modules on Wasmtime, and reads their state into a [`Report`].
//!
//! Weave, subscribe to a listener, run, and read state:
//!
//! ```
//! let aspect = weaver::Aspect::parse("log.toml", r#"
//!     state.total = "u32"
//!     function = [{ signature = "on_alloc(size: u32)" }]
//!     advice = [{ before = "call(alloc) && args(n: u32)", do = "total += n; on_alloc(n)" }]
//! "#)?;
//! let module = br#"(module (func $alloc (param i32))
//!     (func (export "run") (call $alloc (i32.const 16)) (call $alloc (i32.const 5))))"#;
//! let woven = weaver::weave(module, &[aspect], &Default::default())?;
//! let mut runner = runtime::Runner::new(&woven.wasm, &Default::default())?;
//! runner.subscribe("log.on_alloc", |size: u32| println!("allocating {size}"))?;
//! let report = runner.run(&runtime::Job::invoke("run", &[]))?;
//! assert_eq!(report.state.table("log.total").unwrap().rows[0].value, runtime::Value::Integer(21));
//! # Ok::<(), anyhow::Error>(())
//! ```
//!
//! With a `Store` and a `Linker` of your own, see [`embed`].

#![warn(missing_docs)]

pub mod embed;
mod outcome;
mod runner;
mod wasi;

pub use format::state::{Row, State, Table, Value};
pub use report::{Ended, Report};
pub use runner::{BinaryKind, Error, Execution, Job, Listen, Runner, Scalar, Scalars, Settings, compile_module};
pub use wasi::{Interrupter, InterruptibleOutput};
