//! Runs a script's directives on a stock Wasmtime.

use crate::{Host, Weaver, values};
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashMap;
use testkit::engine::create_config;
use wasmtime::{Engine, Instance, Linker, Module, Store, ThrownException, Trap, Val};
use wast::token::Id;
use wast::{QuoteWat, WastDirective, WastExecute, WastInvoke};

const SPECTEST: &str = r#"(module
    (func (export "print")) (func (export "print_i32") (param i32)) (func (export "print_i64") (param i64))
    (func (export "print_f32") (param f32)) (func (export "print_f64") (param f64))
    (func (export "print_i32_f32") (param i32 f32)) (func (export "print_f64_f64") (param f64 f64))
    (global (export "global_i32") i32 (i32.const 666)) (global (export "global_i64") i64 (i64.const 666))
    (global (export "global_f32") f32 (f32.const 666.6)) (global (export "global_f64") f64 (f64.const 666.6))
    (table (export "table") 10 20 funcref) (table (export "table64") i64 10 20 funcref)
    (memory (export "memory") 1 2) (memory (export "shared_memory") 1 2 shared))"#;

pub struct Wasmtime {
    store: Store<()>,
    linker: Linker<()>,
    /// Both maps are keyed by name. The most recent entry is also stored under the empty name.
    modules: HashMap<String, Module>,
    instances: HashMap<String, Instance>,
}

fn get_name(id: Option<Id>) -> String {
    id.map_or(String::new(), |id| id.name().to_owned())
}

impl Wasmtime {
    pub fn new() -> Result<Wasmtime> {
        let engine = Engine::new(&create_config())?;
        let (mut store, mut linker) = (Store::new(&engine, ()), Linker::new(&engine));
        let spectest = Instance::new(&mut store, &Module::new(&engine, wat::parse_str(SPECTEST)?)?, &[])?;
        linker.allow_shadowing(true).instance(&mut store, "spectest", spectest)?;
        runtime::embed::add_to_linker(&mut linker, |line| panic!("advice printed {line}"))?;
        Ok(Wasmtime { store, linker, modules: HashMap::new(), instances: HashMap::new() })
    }

    fn compile(&self, mut module: QuoteWat, weaver: &Weaver) -> Result<Module> {
        Ok(Module::new(self.store.engine(), weaver.weave(&mut module)?)?)
    }

    fn instantiate(&mut self, name: Option<Id>, module: &Module) -> Result<()> {
        let instance = self.linker.instantiate(&mut self.store, module)?;
        self.instances.extend([(get_name(name), instance), (String::new(), instance)]);
        Ok(())
    }

    fn get_instance(&self, id: Option<Id>) -> Result<Instance> {
        self.instances.get(&get_name(id)).copied().context("no such instance")
    }

    /// The outer error is a failure of the script or the weaver. The inner error is a trap, exception or link error.
    fn execute(&mut self, execute: WastExecute, weaver: &Weaver) -> Result<wasmtime::Result<Vec<Val>>> {
        Ok(match execute {
            WastExecute::Invoke(WastInvoke { module, name, args, .. }) => {
                let function =
                    self.get_instance(module)?.get_func(&mut self.store, name).context("no such function")?;
                let ty = function.ty(&self.store);
                let args =
                    args.iter().zip(ty.params()).map(|(arg, ty)| values::convert_argument(&mut self.store, arg, &ty));
                let (args, mut results) = (args.collect::<Result<Vec<_>>>()?, vec![Val::I32(0); ty.results().len()]);
                let outcome = function.call(&mut self.store, &args, &mut results);
                self.store.take_pending_exception();
                outcome.map(|()| results)
            }
            WastExecute::Wat(module) => {
                let module = self.compile(QuoteWat::Wat(module), weaver)?;
                self.linker.instantiate(&mut self.store, &module).map(|_| Vec::new())
            }
            WastExecute::Get { module, global, .. } => Ok(vec![
                self.get_instance(module)?
                    .get_global(&mut self.store, global)
                    .context("no such global")?
                    .get(&mut self.store),
            ]),
        })
    }

    fn expect_failure(&mut self, execute: WastExecute, weaver: &Weaver) -> Result<wasmtime::Error> {
        self.execute(execute, weaver)?.err().context("expected a failure")
    }
}

/// Returns whether `trap` matches the script's `message`. Wasmtime words some traps differently, so a shared keyword
/// suffices.
fn matches_message(trap: &Trap, message: &str) -> bool {
    let keywords = ["null", "uninitialized", "undefined element", "cast"];
    let text = trap.to_string();
    text.contains(message)
        || keywords.iter().any(|keyword| message.contains(keyword) && text.contains(keyword))
        || *trap == Trap::IndirectCallToNull && message.contains("null function")
}

impl Host for Wasmtime {
    fn run(&mut self, directive: WastDirective, weaver: &Weaver) -> Result<()> {
        match directive {
            WastDirective::Module(module) => {
                let (name, module) = (module.name(), self.compile(module, weaver)?);
                self.instantiate(name, &module)?;
            }
            WastDirective::ModuleDefinition(module) => {
                let (name, module) = (module.name(), self.compile(module, weaver)?);
                self.modules.extend([(get_name(name), module.clone()), (String::new(), module)]);
            }
            WastDirective::ModuleInstance { instance, module, .. } => {
                let module = self.modules.get(&get_name(module)).context("no such module")?.clone();
                self.instantiate(instance, &module)?;
            }
            WastDirective::Register { name, module, .. } => {
                let instance = self.get_instance(module)?;
                self.linker.instance(&mut self.store, name, instance)?;
            }
            WastDirective::Invoke(invoke) => _ = self.execute(WastExecute::Invoke(invoke), weaver)??,
            WastDirective::AssertReturn { exec, results, .. } => {
                let actual = self.execute(exec, weaver)??;
                ensure!(actual.len() == results.len(), "expected {} results, found {}", results.len(), actual.len());
                for (actual, expected) in actual.iter().zip(&results) {
                    ensure!(
                        values::matches_result(&mut self.store, actual, expected)?,
                        "expected {expected:?}, found {actual:?}"
                    );
                }
            }
            WastDirective::AssertTrap { exec, message, .. } => {
                let error = self.expect_failure(exec, weaver)?;
                ensure!(
                    error.downcast_ref().is_some_and(|trap| matches_message(trap, message)),
                    "expected the trap `{message}`, found {error:?}"
                );
            }
            WastDirective::AssertExhaustion { call, .. } => {
                ensure!(
                    self.expect_failure(WastExecute::Invoke(call), weaver)?.downcast_ref()
                        == Some(&Trap::StackOverflow),
                    "expected exhaustion"
                );
            }
            WastDirective::AssertException { exec, .. } => {
                ensure!(self.expect_failure(exec, weaver)?.is::<ThrownException>(), "expected an exception")
            }
            WastDirective::AssertUnlinkable { module, .. } => {
                ensure!(!self.expect_failure(WastExecute::Wat(module), weaver)?.is::<Trap>(), "expected a link error")
            }
            other => bail!("the runner does not support {other:?}"),
        }
        Ok(())
    }
}
