//! A shadow as pointcuts, advice and chain passes see it.
//!
//! The view records which properties were read. Shadows of one kind and opcode that agree on those properties get the
//! same chain, so the matcher builds each chain once, and not once for each instruction.
//!
//! Two rare properties are not recorded, because the matcher always separates the shadows that have them: being in an
//! [intermediary](is_intermediary), and being a [call that leaves the module](is_outgoing_call).

use super::shadows::classify_opcode;
use crate::aspect::{Kind, Kinds};
use crate::plan::{AdviceId, Shadow, SourceOrigin};
use crate::program::{
    Body, ElementCount, FuncIdx, InstrIdx, Invoke, Opcode, Program, Signature, SourceLocation, Target,
};
use crate::toolchain::asyncify::ShadowClass;
use format::text::escape_name;
use std::cell::Cell;
use std::sync::Arc;
use wasmparser::Operator;

/// The properties of a shadow that were read, besides its kind and its opcode.
#[derive(Clone, Copy, Default)]
pub struct Dependencies {
    pub(super) function: bool,
    /// For an execution, the number of its locals.
    pub(super) first_immediate: bool,
    pub(super) source_origin: bool,
    /// Something that no other shadow need share, such as its offset.
    pub(super) identity: bool,
}

#[derive(Clone, Copy)]
pub struct ShadowView<'v> {
    pub program: &'v Program<'v>,
    /// Shadows of different classes never share a chain.
    pub class: ShadowClass,
    body: Option<&'v Body<'v>>,
    shadow: Shadow,
    dependencies: &'v Cell<Dependencies>,
}

impl<'v> ShadowView<'v> {
    pub fn new(
        program: &'v Program<'v>,
        body: Option<&'v Body<'v>>,
        shadow: Shadow,
        dependencies: &'v Cell<Dependencies>,
    ) -> ShadowView<'v> {
        ShadowView { program, class: ShadowClass::Source, body, shadow, dependencies }
    }

    fn depend_on(&self, select: fn(&mut Dependencies) -> &mut bool) {
        let mut dependencies = self.dependencies.get();
        *select(&mut dependencies) = true;
        self.dependencies.set(dependencies);
    }

    fn depend_on_first_immediate(&self) {
        self.depend_on(|dependencies| &mut dependencies.first_immediate);
    }

    fn depend_on_identity(&self) {
        self.depend_on(|dependencies| &mut dependencies.identity);
    }

    pub fn to_advice_execution(self, advice: AdviceId) -> ShadowView<'v> {
        ShadowView { shadow: self.shadow.to_advice_execution(advice), ..self }
    }

    pub fn get_kind(&self) -> Kind {
        self.shadow.kind
    }

    /// An instruction may be of several kinds.
    pub fn get_kinds(&self) -> Kinds {
        match (self.shadow.kind, self.get_opcode()) {
            (Kind::Instr, Some(opcode)) => classify_opcode(opcode),
            (kind, _) => Kinds::of(&[kind]),
        }
    }

    pub fn get_function(&self) -> FuncIdx {
        self.depend_on(|dependencies| &mut dependencies.function);
        self.shadow.function
    }

    pub fn get_shadow(&self) -> Shadow {
        self.depend_on_identity();
        self.shadow
    }

    pub fn find_location(&self) -> Option<SourceLocation> {
        self.get_shadow().find_location(self.program)
    }

    pub fn find_origin(&self) -> SourceOrigin {
        if !self.program.lines().is_empty() {
            self.depend_on(|dependencies| &mut dependencies.source_origin);
        }
        self.shadow.find_origin(self.program)
    }

    /// The instruction that the shadow is, starts at, or is a successor of.
    pub fn get_opcode(&self) -> Option<Opcode> {
        match self.shadow.kind {
            Kind::Call => Some(Opcode::Call),
            _ => self.body.map(|body| body[self.shadow.instr].opcode),
        }
    }

    fn get_instruction(&self) -> Option<(&'v Body<'v>, InstrIdx)> {
        self.body.filter(|_| self.shadow.kind == Kind::Instr).map(|body| (body, self.shadow.instr))
    }

    /// The index of the global that it reads or writes.
    pub fn get_global(&self) -> Option<u32> {
        let (body, instr) = self.get_instruction()?;
        matches!(body[instr].opcode, Opcode::GlobalGet | Opcode::GlobalSet).then(|| {
            self.depend_on_first_immediate();
            body[instr].index
        })
    }

    /// What it calls.
    pub fn get_target(&self) -> Option<Target> {
        let target = self.shadow.get_target(self.body)?;
        // The target of an invoke may depend on its slot.
        let depends_on_slot = self.program.invokes.resolves_constant_slots && self.find_invoke().is_some();
        match self.shadow.kind == Kind::Instr && self.program.types().table_count() <= 1 && !depends_on_slot {
            true => self.depend_on_first_immediate(),
            false => self.depend_on_identity(),
        }
        Some(target)
    }

    /// The invoke that it calls.
    pub fn find_invoke(&self) -> Option<Invoke> {
        let (body, instr) = self.get_instruction().filter(|_| !self.program.invokes.by_function.is_empty())?;
        body.find_invoke(instr)
    }

    /// Whether it directly calls a function that is neither an import nor an invoke.
    pub fn is_internal_call(&self) -> bool {
        self.get_instruction().is_some_and(|(body, instr)| {
            matches!(body[instr].opcode, Opcode::Call | Opcode::ReturnCall) && !is_outgoing_call(body, instr)
        })
    }

    /// Whether it is a call by which the host reaches the target of an invoke.
    pub fn is_host_call(&self) -> bool {
        let invokes = &self.program.invokes;
        let forwards = || match self.get_target() {
            Some(Target::Direct(callee)) => invokes.intermediaries.contains(&callee),
            target => target.is_some(),
        };
        is_intermediary(self.program, self.shadow.function) && forwards()
    }

    /// How many bytes a load or store moves. `None` for a bulk instruction.
    pub fn get_access_size(&self) -> Option<u64> {
        let (body, instr) = self.get_instruction()?;
        body.read_memarg(instr).map(|memarg| 1 << memarg.max_align)
    }

    /// `jp.elements`, unless that is known only at run time.
    pub fn count_elements(&self) -> Option<u64> {
        match (self.shadow.kind, self.get_instruction()) {
            (Kind::Execution, _) => {
                self.depend_on_first_immediate();
                Some(self.program.count_locals(self.shadow.function))
            }
            (Kind::Start, _) => None,
            (_, Some((body, instr))) => match body[instr].opcode.element_count() {
                Some(ElementCount::Fields) => {
                    self.depend_on_first_immediate();
                    Some(self.program.count_fields(body[instr].index))
                }
                Some(_) => None,
                None => Some(0),
            },
            _ => Some(0),
        }
    }

    /// The index of the memory that it accesses, if the program has several.
    pub fn find_accessed_memory(&self, is_written: bool) -> Option<u32> {
        let (body, instr) = self.get_instruction().filter(|_| self.program.types().memory_count() > 1)?;
        self.depend_on_identity();
        match body.read_operator(instr) {
            Operator::MemoryCopy { dst_mem, src_mem } => Some(if is_written { dst_mem } else { src_mem }),
            Operator::MemoryFill { mem } | Operator::MemoryInit { mem, .. } => Some(mem),
            _ => body.read_memarg(instr).map(|memarg| memarg.memory),
        }
    }

    /// Its operands and results. For an indirect call, the last operand selects the target.
    pub fn get_signature(&self) -> Arc<Signature> {
        if let Some(target) = self.get_target() {
            return self.program.call_signature(target);
        }
        match self.get_instruction() {
            Some((body, instr)) => {
                match body[instr].opcode {
                    Opcode::If | Opcode::BrIf => {}
                    opcode if opcode.has_memarg() || self.get_global().is_some() => self.depend_on_first_immediate(),
                    _ => self.depend_on_identity(),
                }
                body.get_signature(instr)
            }
            None if self.shadow.kind == Kind::Execution => self.program.signature_of(self.get_function()).clone(),
            None => Arc::default(),
        }
    }

    pub fn describe(&self) -> String {
        describe_shadow(self.program, self.body, self.get_shadow())
    }
}

/// Whether the host may reach the target of an invoke through `function`.
pub(super) fn is_intermediary(program: &Program, function: FuncIdx) -> bool {
    program.invokes.has_forwarders && program.invokes.intermediaries.contains(&function)
}

/// Whether `instr` directly calls an import or an invoke.
#[inline]
pub(super) fn is_outgoing_call(body: &Body, instr: InstrIdx) -> bool {
    matches!(body[instr].opcode, Opcode::Call | Opcode::ReturnCall)
        && (body[instr].index < body.program.defined().start || body.find_invoke(instr).is_some())
}

/// For example, "call of `malloc` in `parse` at 0x1f0".
pub fn describe_shadow(program: &Program, body: Option<&Body>, shadow: Shadow) -> String {
    let get_name = |function| escape_name(&program.names().function(function));
    let get_opcode_name = || body.map_or("", |body| body[shadow.instr].opcode.name());
    let subject = match (shadow.kind, shadow.get_target(body)) {
        (Kind::Execution, _) => return format!("execution of `{}`", get_name(shadow.function)),
        (Kind::Start | Kind::Exit, _) => return format!("{} of the instance", shadow.kind.name()),
        (Kind::Call, Some(Target::Direct(callee))) => {
            let origin = match shadow.function {
                FuncIdx::INSTANCE if program.start == Some(callee) => "as the start function",
                FuncIdx::INSTANCE => "as an export",
                _ => "from advice",
            };
            return format!("call of `{}` {origin}", get_name(callee));
        }
        (_, Some(Target::Direct(callee))) => format!("call of `{}`", get_name(callee)),
        (Kind::Instr, _) => get_opcode_name().to_owned(),
        (Kind::Branch, _) => format!("successor {} of {}", shadow.successor, get_opcode_name()),
        (kind, _) => kind.name().to_owned(),
    };
    format!("{subject} in `{}` at {:#x}", get_name(shadow.function), shadow.offset)
}
