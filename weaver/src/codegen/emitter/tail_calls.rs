//! The block that tail calls branch to, so that they leave every handler before anything else runs.

use super::join_point::JoinPoint;
use crate::codegen::builder::{CodeBuilder, Label, Local};
use crate::codegen::storage::scopes::SavedGlobals;
use crate::plan::Layer;
use std::rc::Rc;
use wasm_encoder::ValType;

/// What a layer does when its join point ends.
#[derive(Clone)]
pub enum Cleanup<'e> {
    Advice(&'e Layer, Rc<JoinPoint<'e>>),
    Scope { saved: SavedGlobals, outlasts_tail_call: bool },
}

pub struct TailCallSite<'e> {
    pub point: JoinPoint<'e>,
    /// For a preserved tail call, what must run before it.
    pub cleanups: Vec<Cleanup<'e>>,
    /// For a demoted one, its own chain.
    pub layers: &'e [Layer],
}

pub struct ExitBlock<'e> {
    label: Label,
    /// Holds the index in `sites` of the tail call that branched.
    selector: Local,
    sites: Vec<TailCallSite<'e>>,
}

impl<'e> ExitBlock<'e> {
    pub fn open(code: &mut CodeBuilder) -> ExitBlock<'e> {
        ExitBlock { selector: code.allocate_local(ValType::I32), label: code.open_block(&[]), sites: Vec::new() }
    }

    pub fn branch_from(&mut self, code: &mut CodeBuilder, site: TailCallSite<'e>) {
        code.push_i32(self.sites.len() as u32);
        code.set_local(self.selector);
        code.br(self.label);
        self.sites.push(site);
    }

    /// Ends the block, and opens a [switch](CodeBuilder::open_switch) with a case for each site that it returns.
    pub fn close(self, code: &mut CodeBuilder) -> Vec<TailCallSite<'e>> {
        code.close_block();
        code.retire_free_locals();
        code.open_switch(self.sites.len(), |code| code.get_local(self.selector));
        self.sites
    }
}
