//! All that is decided about the whole module before any code is written. It is only ever read.

use crate::analysis::{Analyses, Node, select_exceptions};
use crate::layout::{ImportLayout, Layout, LinkedLibraries, Startup, StateLayout};
use crate::matcher::ResolvedAspects;
use crate::program::{Exceptions, FuncIdx, OutputFuncIdx, Program};
use format::manifest::FunctionMap;

pub struct Context<'c> {
    pub program: &'c Program<'c>,
    pub aspects: &'c ResolvedAspects<'c>,
    pub analyses: &'c Analyses<'c>,
    pub layout: &'c StateLayout,
    pub imports: &'c ImportLayout,
    pub functions: &'c FunctionMap,
    pub libraries: &'c LinkedLibraries<'c>,
    pub startup: &'c Startup,
    /// The exception instructions that woven code uses.
    pub exceptions: Exceptions,
    /// Something refers to code by its offset, and must learn the new offsets.
    pub maps_offsets: bool,
}

impl<'c> Context<'c> {
    pub fn new(aspects: &'c ResolvedAspects, analyses: &'c Analyses, layout: &'c Layout, maps_offsets: bool) -> Self {
        let Layout { state, imports, functions, libraries, startup } = layout;
        let program = aspects.program;
        let exceptions = select_exceptions(aspects);
        Context {
            exceptions,
            program,
            aspects,
            analyses,
            layout: state,
            imports,
            functions,
            libraries,
            startup,
            maps_offsets,
        }
    }

    pub fn renumbers_references(&self) -> bool {
        !self.functions.is_identity() || !self.analyses.callees.stubbed_imports.is_empty()
    }

    /// What a reference to `function` refers to. Stubs follow the stand-ins for supplied imports.
    pub fn get_reference_index(&self, function: FuncIdx) -> OutputFuncIdx {
        match self.analyses.callees.stubbed_imports.binary_search(&function) {
            Ok(index) => OutputFuncIdx(self.functions.first_added() + (self.functions.supplied.len() + index) as u32),
            Err(_) => self.functions.output(function),
        }
    }

    /// Whether only the host throws exceptions, so that the program has no exception instructions but woven code may.
    pub fn adds_exception_handling(&self) -> bool {
        self.exceptions != self.program.exceptions
    }

    pub fn may_throw(&self, node: Node) -> bool {
        self.exceptions != Exceptions::None && self.analyses.unwinding.may_throw(&self.analyses.graph, node)
    }
}
