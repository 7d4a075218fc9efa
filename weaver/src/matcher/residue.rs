//! Matches one pointcut against one shadow.
//!
//! ```text
//! call(malloc) && args(n) && if(n > 16) && cflow(..)    at `call $malloc`
//!     residue    InCflow(0) && Operand(0) > 16
//!     bindings   n = Operand(0)
//! ```

use super::resolved_aspects::ResolvedAspects;
use super::selector::{Selector, Test};
use super::specialise::{Specialiser, create_error_expr, find_first_error};
use super::view::ShadowView;
use crate::aspect::typecheck::{self, Shape};
use crate::aspect::{Kind, Node, Slot, When};
use crate::diagnostics::{Error, SourceError, SourceResult};
use crate::ir::{Binary, Expr, FunctionSetId, Jp, Op, Type};
use crate::plan::SourceOrigin;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wasm_encoder::ValType;

/// The value of each name that a pointcut binds.
pub type Bindings = Vec<Option<Expr>>;

pub struct Matched {
    pub residue: Expr,
    pub bindings: Bindings,
}

/// Type-checked code, by the address of its syntax and the shape of the shadow.
#[derive(Default)]
pub struct TypecheckCache(FxHashMap<(usize, Shape), SourceResult<Arc<Expr>>>);

pub struct PointcutMatch<'m, 'a> {
    pub aspects: &'m ResolvedAspects<'a>,
    pub selector: &'m Selector<'a>,
    pub view: ShadowView<'m>,
    pub cache: &'m mut TypecheckCache,
}

impl<'m> PointcutMatch<'m, '_> {
    /// `None` if the pointcut cannot match.
    pub fn run(&mut self) -> Result<Option<Matched>, Error> {
        if !self.selector.pointcut.kinds.intersects(self.view.get_kinds()) {
            return Ok(None);
        }
        let mut bindings = vec![None; self.selector.pointcut.bindings.len()];
        let residue = self.match_test(&self.selector.test, &mut bindings);
        if residue.is_false() {
            return Ok(None);
        }
        match find_first_error(bindings.iter().flatten().chain([&residue])) {
            Some(error) => Err(self.locate_error(error)),
            None => Ok(Some(Matched { residue, bindings })),
        }
    }

    /// Adds the aspect's file and the shadow to `error`.
    pub fn locate_error(&self, error: SourceError) -> Error {
        let mut diagnostic = self.selector.context.aspect.source.error(error);
        diagnostic.notes.push(format!("this is for the shadow {}", self.view.describe()));
        diagnostic.into()
    }

    pub fn create_specialiser<'s>(&self, bindings: &'s Bindings) -> Specialiser<'s>
    where
        'm: 's,
    {
        Specialiser { pointcut: self.selector.pointcut, view: self.view, bindings }
    }

    fn match_test(&mut self, test: &Test, bindings: &mut Bindings) -> Expr {
        let (view, program) = (self.view, self.view.program);
        let is_within = |set: FunctionSetId| {
            let set = &self.aspects.sets[set];
            set.is_everything || set.contains(view.get_function())
        };
        let kind = view.get_kind();
        Expr::boolean(match test {
            Test::Kind(kind) => view.get_kinds().has(*kind),
            Test::Execution(set) => kind == Kind::Execution && is_within(*set),
            Test::Within(set) => is_within(*set),
            Test::Call(set) => return self.match_call(*set),
            Test::Global(kind, globals) => {
                view.get_kinds().has(*kind) && view.get_global().is_some_and(|global| globals.contains(global as usize))
            }
            Test::Instr(opcodes) => {
                kind == Kind::Instr && view.get_opcode().is_some_and(|opcode| opcodes.contains(opcode as usize))
            }
            Test::Source(files) => {
                matches!(view.find_origin(), SourceOrigin::File(file) if files.contains(file as usize))
            }
            Test::Offsets(offsets) => kind == Kind::Instr && offsets.binary_search(&view.get_shadow().offset).is_ok(),
            Test::Constant(value) => *value,
            Test::HasLines => view.find_origin() != SourceOrigin::Unknown,
            // To a pointcut without `call`, an invoke is only an instruction that calls the host.
            Test::Imported if !self.selector.pointcut.kinds.has(Kind::Call) && view.find_invoke().is_some() => true,
            Test::Imported if view.is_internal_call() => false,
            Test::Imported if view.get_kinds().has(Kind::Call) => return self.match_call(ResolvedAspects::IMPORTED),
            Test::Exported if view.get_kinds().has(Kind::Call) => return self.match_call(ResolvedAspects::EXPORTED),
            Test::Imported => view.get_global().is_some_and(|global| program.names().globals.is_imported(global)),
            Test::Exported if kind == Kind::Execution => is_within(ResolvedAspects::EXPORTED),
            Test::Exported => view.get_global().is_some_and(|global| program.names().globals.is_exported(global)),
            Test::Tail if kind == Kind::Execution => program.summary(view.get_function()).has_tail_calls,
            Test::Tail => kind == Kind::Instr && view.get_opcode().is_some_and(|opcode| opcode.is_tail_call()),
            Test::Args(slots) => {
                let argument_types = self.create_specialiser(bindings).list_argument_types();
                bind_slots(slots, &argument_types, Op::Operand, bindings)
            }
            Test::Result(slots) => bind_slots(slots, &view.get_signature().results, Op::Result, bindings),
            Test::If(condition) => {
                let Selector { context, pointcut, when, conditions, .. } = self.selector;
                let check =
                    |shape: &Shape| typecheck::check_condition(context, pointcut, *when, condition.syntax, shape);
                let code = self.typecheck(condition.syntax, conditions, bindings, &check);
                return code.map_or_else(create_error_expr, |code| self.create_specialiser(bindings).specialise(&code));
            }
            Test::Cflow(clause, exports) => {
                for &(inner, outer) in *exports {
                    let ty = self.aspects.clauses[*clause].bound_types[inner as usize].clone();
                    bindings[outer as usize] = ty.map(|ty| Expr::leaf(Op::CflowValue(*clause, inner), ty));
                }
                return Expr::leaf(Op::InCflow(*clause), Type::Bool);
            }
            Test::Not(inner) => return self.match_test(inner, &mut bindings.clone()).negated(),
            Test::All(parts) => return self.match_all(parts, bindings),
            Test::Any(parts) => return self.match_any(parts, bindings),
        })
    }

    fn match_call(&self, set: FunctionSetId) -> Expr {
        let is_call = self.view.get_kinds().has(Kind::Call) && !self.view.is_host_call();
        let callees = &self.aspects.sets[set];
        let is_named_invoke = || self.view.find_invoke().is_some_and(|invoke| callees.names_invoke(invoke));
        if !is_call || callees.is_everything || is_named_invoke() {
            return Expr::boolean(is_call);
        }
        self.aspects.create_call_residue(set, self.view.get_target().expect("a call has a target"))
    }

    fn match_all(&mut self, parts: &[Test], bindings: &mut Bindings) -> Expr {
        let mut residues = Vec::new();
        for part in parts {
            match self.match_test(part, bindings) {
                residue if residue.is_false() => return residue,
                residue if residue.is_true() => {}
                residue => residues.push(residue),
            }
        }
        Expr::all(residues)
    }

    /// Where alternatives bind a name differently, the first that holds gives the value.
    fn match_any(&mut self, parts: &[Test], bindings: &mut Bindings) -> Expr {
        let mut alternatives: Vec<Matched> = Vec::new();
        for part in parts {
            let mut own_bindings = bindings.clone();
            let residue = self.match_test(part, &mut own_bindings);
            if !residue.is_false() && !alternatives.last().is_some_and(|last| last.residue.is_true()) {
                alternatives.push(Matched { residue, bindings: own_bindings });
            }
        }
        for (index, binding) in bindings.iter_mut().enumerate().filter(|_| !alternatives.is_empty()) {
            let mut values = alternatives.iter().rev().map(|part| Some((&part.residue, part.bindings[index].clone()?)));
            let last_value = values.next().flatten().map(|(_, value)| value);
            *binding = values.fold(last_value, |otherwise, value| match (value?, otherwise?) {
                ((_, value), otherwise) if value == otherwise => Some(value),
                ((residue, value), otherwise) if value.ty == otherwise.ty => {
                    Some(Expr::new(Op::If, value.ty.clone(), vec![residue.clone(), value, otherwise]))
                }
                _ => {
                    let ident = &self.selector.pointcut.bindings[index].ident;
                    let message = format!("`{}` has two types at one shadow", ident.name);
                    let hint = format!("give it one type, as in `{}: u32`, or split the advice", ident.name);
                    Some(create_error_expr(ident.span.error(message, hint)))
                }
            });
        }
        Expr::any(alternatives.into_iter().map(|alternative| alternative.residue).collect())
    }

    /// Runs `check` on `syntax` once for each distinct shape. `generic_code` tells which locals that code reads.
    pub fn typecheck(
        &mut self,
        syntax: &Node,
        generic_code: &[Expr],
        bindings: &Bindings,
        check: &dyn Fn(&Shape) -> SourceResult<Expr>,
    ) -> SourceResult<Arc<Expr>> {
        let mut locals = Vec::new();
        for code in generic_code {
            code.walk(&mut |expr| {
                if let Op::Jp(Jp::Local(index)) = expr.op {
                    let function = self.view.get_function();
                    let ty = function.is_real().then(|| self.view.program.find_local_type(function, index)).flatten();
                    let has_default = |ty: &ValType| !matches!(ty, ValType::Ref(reference) if !reference.nullable);
                    locals.push((index, ty.filter(has_default).map(Type::of)));
                }
            });
        }
        let is_around = self.selector.when == When::Around;
        let shape = Shape {
            bindings: bindings.iter().map(|value| value.as_ref().map(|value| value.ty.clone())).collect(),
            results: if is_around { Type::of_all(&self.view.get_signature().results) } else { Type::Unknown },
            locals: Some(locals),
        };
        let key = (std::ptr::from_ref(syntax).addr(), shape);
        self.cache.0.entry(key).or_insert_with_key(|(_, shape)| check(shape).map(Arc::new)).clone()
    }
}

/// Matches the slots of `args(..)` or `result(..)` against `types`. `create_op` refers to the value at an index.
fn bind_slots(slots: &[Slot], types: &[ValType], create_op: fn(u32) -> Op, bindings: &mut Bindings) -> bool {
    let rest_index = slots.iter().position(|slot| *slot == Slot::Rest);
    let has_right_length =
        if rest_index.is_some() { types.len() + 1 >= slots.len() } else { types.len() == slots.len() };
    if !has_right_length {
        return false;
    }
    for (slot_index, slot) in slots.iter().enumerate() {
        let Slot::One { binding, ty } = slot else { continue };
        let follows_rest = rest_index.is_some_and(|rest_index| slot_index > rest_index);
        let index = if follows_rest { slot_index + types.len() - slots.len() } else { slot_index };
        let value = match ty {
            Some(ty) if ty.lowered() != types[index] => return false,
            Some(Type::Bool) => {
                let operands = vec![Expr::leaf(create_op(index as u32), Type::I32), Expr::constant(0, Type::I32)];
                Expr::new(Op::Binary(Binary::NotEqual), Type::Bool, operands)
            }
            _ => Expr::leaf(create_op(index as u32), ty.clone().unwrap_or(Type::of(types[index]))),
        };
        if let Some(binding) = binding {
            bindings[*binding as usize] = Some(value);
        }
    }
    true
}
