//! Translates a script to JavaScript and runs it under Node, because Wasmtime does not support legacy exceptions.

use crate::{Host, Weaver};
use anyhow::{Result, bail};
use testkit::process::run_node_script;
use wast::core::{NanPattern, WastArgCore, WastRetCore};
use wast::{WastArg, WastDirective, WastExecute, WastInvoke, WastRet};

pub struct Node(Vec<String>);

impl Node {
    pub fn new() -> Node {
        let imports = "const imports = { weave: { write: assert.fail, clock: assert.fail } }; let latest;";
        Node(vec!["import assert from 'node:assert/strict';".to_owned(), imports.to_owned()])
    }
}

fn format_call(WastInvoke { name, args, .. }: &WastInvoke) -> Result<String> {
    let argument = |argument: &WastArg| match argument {
        WastArg::Core(WastArgCore::I32(value)) => Ok(value.to_string()),
        WastArg::Core(WastArgCore::I64(value)) => Ok(format!("{value}n")),
        WastArg::Core(WastArgCore::F32(value)) => Ok(f64::from(f32::from_bits(value.bits)).to_string()),
        WastArg::Core(WastArgCore::F64(value)) => Ok(f64::from_bits(value.bits).to_string()),
        other => bail!("the runner does not support {other:?}"),
    };
    Ok(format!("latest[{name:?}]({})", args.iter().map(argument).collect::<Result<Vec<_>>>()?.join(", ")))
}

fn format_result(expected: &WastRet) -> Result<String> {
    match expected {
        WastRet::Core(WastRetCore::I32(value)) => Ok(value.to_string()),
        WastRet::Core(WastRetCore::I64(value)) => Ok(format!("{value}n")),
        WastRet::Core(WastRetCore::F32(NanPattern::Value(value))) => {
            Ok(f64::from(f32::from_bits(value.bits)).to_string())
        }
        WastRet::Core(WastRetCore::F64(NanPattern::Value(value))) => Ok(f64::from_bits(value.bits).to_string()),
        other => bail!("the runner does not support {other:?}"),
    }
}

impl Host for Node {
    fn run(&mut self, directive: WastDirective, weaver: &Weaver) -> Result<()> {
        self.0.push(match directive {
            WastDirective::Module(mut module) => {
                format!("latest = new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from({:?})), imports).exports;", weaver.weave(&mut module)?)
            }
            WastDirective::Register { name, module: None, .. } => format!("imports[{name:?}] = latest;"),
            WastDirective::Invoke(invoke) => format_call(&invoke)? + ";",
            WastDirective::AssertReturn { exec: WastExecute::Invoke(invoke), results, .. } => {
                let expected = results.iter().map(format_result).collect::<Result<Vec<_>>>()?.join(", ");
                format!("assert.deepEqual([{} ?? []].flat(), [{expected}]);", format_call(&invoke)?)
            }
            WastDirective::AssertTrap { exec: WastExecute::Invoke(invoke), .. } => {
                format!("assert.throws(() => {}, WebAssembly.RuntimeError);", format_call(&invoke)?)
            }
            WastDirective::AssertException { exec: WastExecute::Invoke(invoke), .. } => {
                format!("assert.throws(() => {}, WebAssembly.Exception);", format_call(&invoke)?)
            }
            other => bail!("the runner does not support {other:?}"),
        });
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        run_node_script(&self.0.join("\n")).map(drop)
    }
}
