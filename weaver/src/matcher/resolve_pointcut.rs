//! Turns a pointcut into a [`Selector`], and interns the function sets and `cflow` clauses that it uses.

use super::bound_types::infer_bound_types;
use super::function_set::FunctionSet;
use super::resolved_aspects::{Clause, ResolvedAspects};
use super::selector::{Condition, Selector, Test};
use super::state_accesses::find_state_accesses;
use crate::aspect::typecheck::{self, Context, Shape};
use crate::aspect::{Kind, Pointcut, Term, When};
use crate::diagnostics::Error;
use crate::ir::{ClauseId, FunctionSetId, Op, Pattern};
use crate::options::Cflow;
use crate::program::{Body, FuncIdx, Opcode, Target};
use fixedbitset::FixedBitSet;

fn collect_bits(bits: impl Iterator<Item = bool>) -> FixedBitSet {
    bits.enumerate().filter_map(|(index, is_set)| is_set.then_some(index)).collect()
}

impl<'a> ResolvedAspects<'a> {
    pub(super) fn resolve_pattern(&mut self, pattern: &Pattern) -> FunctionSetId {
        let existing = self.sets.position(|set| set.pattern.as_ref() == Some(pattern));
        existing.unwrap_or_else(|| self.sets.push(FunctionSet::from_pattern(self.program, pattern)))
    }

    /// Equal sets share an ID, so that the `cflow` clauses that use them compare equal.
    fn intern_set(&mut self, new_set: FunctionSet) -> FunctionSetId {
        self.sets.position(|set| set.members == new_set.members).unwrap_or_else(|| self.sets.push(new_set))
    }

    pub(super) fn resolve_pointcut(
        &mut self,
        context: Context<'a>,
        pointcut: &'a Pointcut,
        when: When,
    ) -> Result<Selector<'a>, Error> {
        let mut selector = Selector { context, pointcut, when, test: Test::Constant(false), conditions: Vec::new() };
        selector.test = self.resolve_term(&mut selector, &pointcut.term)?;
        Ok(selector)
    }

    /// The functions that `pattern` matches, where a specialised wrapper of an invoke counts as its callers.
    fn resolve_within(&mut self, selector: &Selector, pattern: &Pattern) -> Result<FunctionSetId, Error> {
        let (program, id) = (self.program, self.resolve_pattern(pattern));
        let (functions, mut toggled) = (&self.sets[id], Vec::new());
        let aspect = selector.context.aspect;
        for (wrapper, callers) in &program.invokes.specialised_wrappers {
            let match_count = callers.iter().filter(|&&caller| functions.contains(caller)).count();
            if match_count == 0 || match_count == callers.len() {
                toggled.extend((functions.contains(*wrapper) != (match_count > 0)).then_some(*wrapper));
            } else if aspect.is_guard || selector.when == When::DeclareError {
                let name = program.get_display_name(*wrapper);
                let message = format!("`within` matches only some of the functions that make a call through `{name}`");
                let hint = "link the module with -sWASM_BIGINT, which needs no such wrapper";
                return Err(aspect.source.error(selector.pointcut.span.error(message, hint)).into());
            }
        }
        if toggled.is_empty() || functions.is_everything {
            return Ok(id);
        }
        let adjusted = FunctionSet::from_predicate(program, |function| {
            functions.contains(function) != toggled.contains(&function)
        });
        Ok(self.intern_set(adjusted))
    }

    fn resolve_terms(&mut self, selector: &mut Selector<'a>, terms: &'a [Term]) -> Result<Vec<Test<'a>>, Error> {
        terms.iter().map(|term| self.resolve_term(selector, term)).collect()
    }

    fn resolve_term(&mut self, selector: &mut Selector<'a>, term: &'a Term) -> Result<Test<'a>, Error> {
        let program = self.program;
        Ok(match term {
            Term::Kinded(Kind::Execution, Some(pattern)) => Test::Execution(self.resolve_pattern(pattern)),
            Term::Kinded(Kind::Call, Some(pattern)) => Test::Call(self.resolve_pattern(pattern)),
            Term::Kinded(Kind::Instr, Some(pattern)) => {
                Test::Instr(collect_bits(Opcode::ALL.iter().map(|opcode| pattern.matches(&[opcode.name()], None))))
            }
            Term::Kinded(kind, Some(pattern)) => {
                let is_match = |global| pattern.matches(&program.names().globals.all_names(global), Some(global));
                Test::Global(*kind, collect_bits((0..program.types().global_count()).map(is_match)))
            }
            Term::Kinded(kind, None) => Test::Kind(*kind),
            Term::Within(pattern) => Test::Within(self.resolve_within(selector, pattern)?),
            Term::Source(pattern) => {
                Test::Source(collect_bits(program.lines().files.iter().map(|path| pattern.matches_path(path))))
            }
            Term::WithinCaller(pattern) => {
                let callees = self.resolve_pattern(pattern);
                let is_match = |target| matches!(target, Target::Direct(callee) if self.sets[callees].contains(callee));
                let invokes_callee = |function| {
                    let body = program.may_invoke(function).then(|| Body::decode(program, function));
                    body.is_some_and(|body| {
                        let invoked = body.list_live_calls().filter_map(|call| body.find_invoked_function(call));
                        invoked.map(Target::Direct).any(is_match)
                    })
                };
                let callers = FunctionSet::from_predicate(program, |function| {
                    program.defined().contains(&function.0)
                        && (program.summary(function).list_targets().any(is_match) || invokes_callee(function))
                });
                Test::Within(self.intern_set(callers))
            }
            Term::AccessesState(pattern) => {
                let owners = self.resolve_pattern(pattern);
                let accesses = find_state_accesses(program, &self.sets[owners]);
                let writers = FunctionSet::from_predicate(program, |function| accesses.contains_key(&function));
                let offsets = accesses.into_values().flatten().collect();
                Test::All(vec![Test::Within(self.intern_set(writers)), Test::Offsets(offsets)])
            }
            Term::HasFunction(pattern) => {
                let functions = self.resolve_pattern(pattern);
                Test::Constant(program.defined().any(|index| self.sets[functions].contains(FuncIdx(index))))
            }
            Term::HasSharedMemory => {
                Test::Constant(program.main_memory().is_some_and(|index| program.memory(index).shared))
            }
            Term::HasLines => Test::HasLines,
            Term::Imported => Test::Imported,
            Term::Exported => Test::Exported,
            Term::Tail => Test::Tail,
            Term::Args(slots) => Test::Args(slots),
            Term::Result(slots) => Test::Result(slots),
            Term::If(syntax) => {
                let Selector { context, pointcut, when, .. } = *selector;
                let checked = typecheck::check_condition(&context, pointcut, when, syntax, &Shape::unknown(pointcut));
                let generic_code = checked.map_err(|error| context.aspect.source.error(error))?;
                selector.conditions.push(generic_code.clone());
                Test::If(Condition { syntax, generic_code })
            }
            Term::Cflow { below, inner, exports } => {
                Test::Cflow(self.resolve_clause(selector.context, inner, *below)?, exports)
            }
            Term::Not(inner) => match self.resolve_term(selector, inner)? {
                Test::Constant(value) => Test::Constant(!value),
                test => Test::Not(Box::new(test)),
            },
            Term::Any(parts) => Test::Any(self.resolve_terms(selector, parts)?),
            Term::All(parts) => {
                let mut parts = self.resolve_terms(selector, parts)?;
                // An `if` may use any name that the other parts bind, and runs only if they match.
                parts.sort_by_cached_key(Test::has_condition);
                Test::All(parts)
            }
        })
    }

    pub(super) fn resolve_clause(
        &mut self,
        context: Context<'a>,
        pointcut: &'a Pointcut,
        is_below: bool,
    ) -> Result<ClauseId, Error> {
        let selector = self.resolve_pointcut(context, pointcut, When::Before)?;
        if selector.conditions.iter().any(|condition| condition.contains(&|op| *op == Op::Random)) {
            let hint = "its pointcut is tested only where the result is used; call `random()` in advice";
            return Err(context.aspect.source.error(pointcut.span.error("`cflow` cannot use `random()`", hint)).into());
        }
        // Open modules expose different shadows to each aspect.
        // So does Asyncify, to guards and to other aspects.
        let has_same_shadows = |other: &Context| {
            let differs_by_guard = self.asyncify.is_some() && (other.aspect.is_guard() || context.aspect.is_guard());
            self.modules.is_empty() && !differs_by_guard || std::ptr::eq(other.aspect, context.aspect)
        };
        let is_equal = |other: &Clause| {
            other.is_below == is_below
                && other.selector.test == selector.test
                && has_same_shadows(&other.selector.context)
        };
        if let Some(existing) = self.clauses.position(is_equal).filter(|_| self.options.cflow >= Cflow::Shared) {
            return Ok(existing);
        }
        let bound_types = infer_bound_types(self, &selector)?;
        Ok(self.clauses.push(Clause { selector, is_below, bound_types, states: Vec::new() }))
    }
}
