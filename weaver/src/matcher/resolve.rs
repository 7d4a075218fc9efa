//! Resolves the entries of each aspect against the program: state, functions, open modules, and then advice.

use super::function_set::FunctionSet;
use super::resolved_aspects::{Declared, Purpose, ResolvedAspects, ResolvedModule, Rule};
use super::selector::Test;
use super::specialise::specialise_for_import;
use crate::aspect::typecheck::{self, Context, Shape};
use crate::aspect::{Advice, Aspect, Kind, Kinds, Per, When};
use crate::diagnostics::{Error, SourceResult, Span};
use crate::ir::{ClauseId, Expr, Jp, Op, StateId, Type};
use crate::options::Options;
use crate::plan::AdviceId;
use crate::program::{FuncIdx, Program, Signature};
use crate::toolchain::asyncify::Asyncify;
use crate::toolchain::wasi;
use format::text::escape_name;
use index_vec::{IndexVec, index_vec};
use std::collections::{BTreeMap, BTreeSet};
use wasmparser::ExternalKind;

/// The most layers that one shadow may have. Code generation recurses on them.
const MAX_RULES: usize = 500;

impl<'a> ResolvedAspects<'a> {
    pub fn resolve(
        program: &'a Program<'a>,
        aspects: &'a [Aspect],
        options: &Options,
        purpose: Purpose,
    ) -> Result<ResolvedAspects<'a>, Error> {
        let function_exports = program.exports.iter().filter(|export| export.kind == ExternalKind::Func);
        let exported: BTreeSet<_> = function_exports.map(|export| FuncIdx(export.index)).collect();
        let mut resolved = ResolvedAspects {
            program,
            options: options.clone(),
            purpose,
            asyncify: (purpose == Purpose::Weave).then(|| Asyncify::analyse(program)).flatten(),
            contexts: Vec::new(),
            states: IndexVec::new(),
            advice: IndexVec::new(),
            nesting_order: Vec::new(),
            clauses: IndexVec::new(),
            functions: IndexVec::new(),
            libraries: IndexVec::new(),
            supplied: BTreeMap::new(),
            wasi_host: wasi::WasiHost::Custom,
            modules: IndexVec::new(),
            sets: index_vec![
                FunctionSet::from_predicate(program, |function| program.import_of(function).is_some()),
                FunctionSet::from_predicate(program, |function| exported.contains(&function)),
            ],
            exit_imports: None,
            instance_calls: BTreeSet::new(),
            kinds: Kinds::default(),
        };
        aspects.iter().try_for_each(|aspect| resolved.add_declarations(aspect))?;
        resolved.wasi_host = wasi::WasiHost::identify(program, |import| resolved.supplied.contains_key(&import));
        resolved.contexts.clone().into_iter().try_for_each(|context| resolved.add_open_modules(context))?;
        resolved.contexts.clone().into_iter().try_for_each(|context| resolved.add_all_advice(context))?;

        let implied_kinds = Kinds::of(if options.save_state.is_some() { &[Kind::Exit] } else { &[] });
        resolved.kinds =
            resolved.list_selectors().fold(implied_kinds, |kinds, selector| kinds.or(selector.pointcut.kinds));
        if resolved.kinds.has(Kind::Exit) {
            let is_exit = |function| program.import_of(function).is_some_and(wasi::is_exit);
            resolved.exit_imports = Some(resolved.sets.push(FunctionSet::from_predicate(program, is_exit)));
        }
        resolved.instance_calls = resolved.find_instance_calls(&exported);
        Ok(resolved)
    }

    /// A module can have its host call an import, with no call instruction of its own.
    fn find_instance_calls(&self, exported: &BTreeSet<FuncIdx>) -> BTreeSet<FuncIdx> {
        let is_guard = |rule: &&Rule| match rule.advice.when {
            When::Before => rule.generic_body.contains(&|op| matches!(op, Op::Trap(_))),
            when => when == When::Around || when.declares(),
        };
        let guards = || self.advice.iter().filter(is_guard).filter(|rule| rule.advice.pointcut.kinds.has(Kind::Call));
        let exported_imports = exported.range(..FuncIdx(self.program.defined().start)).copied();
        let guarded =
            exported_imports.filter(|&import| guards().any(|rule| rule.selector.test.names_import(&self.sets, import)));
        let start = self.program.start.filter(|&start| self.program.import_of(start).is_some());
        guarded.chain(start.filter(|_| self.kinds.has(Kind::Call))).collect()
    }

    fn add_declarations(&mut self, aspect: &'a Aspect) -> Result<(), Error> {
        let locate = |error| Error::from(aspect.source.error(error));
        if self.contexts.iter().any(|other| other.aspect.name == aspect.name) {
            let message = format!("two aspects are called `{}`", aspect.name);
            return Err(locate(Span::default().error(message, "give one of them another `name`")));
        }
        let context = Context {
            aspect,
            first_state: self.states.len() as u32,
            first_function: self.functions.len() as u32,
            first_library: self.libraries.len() as u32,
            program: Some(self.program),
        };
        self.contexts.push(context);
        self.states.extend(aspect.state.iter().map(|state| (aspect, state)));
        self.libraries.extend(aspect.libraries.iter().map(|library| (aspect, library)));
        for function in &aspect.functions {
            let listener = function.header.as_ref().filter(|_| function.body.is_none());
            if let Some(header) = listener.filter(|_| aspect.name == format::abi::HOST_MODULE) {
                let message = "a listener cannot be imported from `weave`, which serves `print` and `clock`";
                return Err(locate(header.name.span.error(message, "give the aspect another `name`")));
            }
            let body = typecheck::check_function(&context, function, None).map_err(locate)?;
            let declared = Declared { context, function, body };
            self.supply_imports(&declared).map_err(locate)?;
            self.functions.push(declared);
        }
        Ok(())
    }

    /// The first function that matches an import supplies it.
    fn supply_imports(&mut self, declared: &Declared<'a>) -> SourceResult<()> {
        let Some((pattern, span)) = &declared.function.supplies else { return Ok(()) };
        let set = self.resolve_pattern(pattern);
        for import in self.program.list_imported_functions() {
            if !self.sets[set].contains(import) || self.supplied.contains_key(&import) {
                continue;
            }
            let expected = self.program.signature_of(import);
            if let Some(actual) = declared.get_signature().filter(|actual| actual != &**expected) {
                let (name, expected) =
                    (escape_name(&self.program.names().function(import)), format_signature(expected));
                let hint = format!("the import is `{expected}`, and this function is `{}`", format_signature(&actual));
                return Err(span.error(format!("this function cannot supply `{name}`"), hint));
            }
            let body = typecheck::check_function(&declared.context, declared.function, Some(expected))?;
            self.supplied
                .insert(import, (self.functions.next_idx(), specialise_for_import(self.program, import, &body)));
        }
        Ok(())
    }

    fn add_open_modules(&mut self, context: Context<'a>) -> Result<(), Error> {
        for declaration in &context.aspect.modules {
            let advertised = declaration.advertise.as_ref();
            let advertised =
                advertised.map(|pointcut| self.resolve_pointcut(context, pointcut, When::Before)).transpose()?;
            let members = self.resolve_pattern(&declaration.members);
            self.modules.push(ResolvedModule { owner: context.aspect, declaration, members, advertised });
        }
        Ok(())
    }

    fn add_all_advice(&mut self, context: Context<'a>) -> Result<(), Error> {
        let (aspect, is_weaving) = (context.aspect, self.purpose == Purpose::Weave);
        let mut owning_clauses = BTreeMap::new();
        for (id, state) in (context.first_state..).map(StateId).zip(&aspect.state).filter(|_| is_weaving) {
            if let Per::Cflow(pointcut) = &state.per {
                let clause = self.resolve_clause(context, pointcut, false)?;
                self.clauses[clause].states.push(id);
                owning_clauses.insert(id, clause);
            }
        }
        let first_id = self.advice.len() as u32;
        for advice in aspect.advice.iter().filter(|advice| advice.when.declares() != is_weaving) {
            let rule = self.resolve_advice(context, advice, &owning_clauses)?;
            self.advice.push(rule);
            if self.advice.len() + self.clauses.len() > MAX_RULES {
                let message = format!("a weave may have at most {MAX_RULES} advice and `cflow` clauses");
                return Err(aspect
                    .source
                    .error(advice.pointcut.span.error(message, "join pointcuts with `||`"))
                    .into());
            }
        }
        // `after` advice runs in the order in which it is written, so the last is outermost.
        let ids = (first_id..self.advice.len() as u32).map(AdviceId);
        let (after, others): (Vec<_>, Vec<_>) = ids.partition(|&id| self.advice[id].advice.when.is_after());
        self.nesting_order.extend(after.into_iter().rev().chain(others));
        Ok(())
    }

    /// `owning_clauses` has the clause of each of the aspect's states that is per `cflow`.
    fn resolve_advice(
        &mut self,
        context: Context<'a>,
        advice: &'a Advice,
        owning_clauses: &BTreeMap<StateId, ClauseId>,
    ) -> Result<Rule<'a>, Error> {
        let locate = |error| context.aspect.source.error(error);
        let mut selector = self.resolve_pointcut(context, &advice.pointcut, advice.when)?;
        selector.conditions.extend(typecheck::check_values(&context, advice).map_err(locate)?);
        let generic_body = match self.advice.last().filter(|_| advice.shares_code()) {
            Some(previous) => previous.generic_body.clone(),
            None => typecheck::check_advice(&context, advice, &Shape::unknown(advice.code().1)).map_err(locate)?,
        };
        let mut used_states = BTreeSet::new();
        for code in selector.conditions.iter().chain([&generic_body]) {
            code.walk(&mut |expr: &Expr| used_states.extend(expr.op.state()));
        }
        // State that is per `cflow` exists only inside it, so its advice runs only there.
        for &clause in used_states.iter().filter_map(|state| owning_clauses.get(state)) {
            selector.test = Test::All(vec![Test::Cflow(clause, &[]), selector.test]);
        }
        Ok(Rule {
            reads_shadow: generic_body.contains(&|op| *op == Op::Jp(Jp::Shadow)),
            row_states: used_states.into_iter().filter(|&state| self.get_state(state).is_dense()).collect(),
            disabled: None,
            advice,
            selector,
            generic_body,
        })
    }
}

fn format_signature(signature: &Signature) -> String {
    let params = Type::Tuple(signature.params.iter().copied().map(Type::of).collect());
    format!("{params} -> {}", Type::of_all(&signature.results))
}
