//! Copies the program's code, and splices in advice at its shadows and the plan's code at its insertion points.
//!
//! The bytes between those are copied as they are. What is added is balanced, so the program's labels stay valid, except
//! where a block of the program is wrapped. A branch is encoded again only if its label's depth changed.

mod control;

use super::builder::{Label, ObjectBuilder, OffsetMapping};
use super::emitter::{Core, CounterEmitter, Emitter, JoinPoint};
use super::storage::{cached_locals, calls, goroutines};
use crate::aspect::{Kind, When};
use crate::plan::{Chain, InsertionPoint, InstrSites, Layer, Shadow, Site, SiteIdx};
use crate::program::{Body, FuncIdx, InstrIdx, Opcode, to_nullable};
use control::ControlState;
use index_vec::Idx;
use std::ops::Range;
use wasm_encoder::ValType;

impl<'e> Emitter<'e> {
    /// Writes the function's own code, which leaves `results`.
    pub fn emit_program_body(&mut self, results: &[ValType]) {
        (self.frame.has_program_code, self.has_written_body) = (true, true);
        let (program, plan) = (self.cx.program, self.plan);
        let Some(body) = self.body else {
            self.out.code.set_input_suffix(program.code(plan.function));
            return self.out.map_offset_to_next(program.code(plan.function).start);
        };
        let is_demoted = |site: &Site| site.chain.keeps_frame && body[site.shadow.instr].opcode.is_tail_call();
        let demotes_tail_calls =
            program.summary(plan.function).has_tail_calls && (plan.keeps_frame() || plan.sites.iter().any(is_demoted));
        cached_locals::cache_clauses(&mut self.out, plan);
        let is_outermost = self.out.code.get_innermost_label() == Label::FUNCTION && self.frame.enclosing_layers == 0;
        if is_outermost && !demotes_tail_calls {
            return self.splice_body(body, Label::FUNCTION);
        }
        let return_label = self.out.code.open_block(results);
        self.frame.return_label = Some(return_label);
        if demotes_tail_calls {
            self.emit_with_demoted_tail_calls(return_label, |emitter| emitter.splice_body(body, return_label));
        } else {
            self.splice_body(body, return_label);
        }
        self.out.code.close_block();
        self.out.code.replace_cached_scopes(Vec::new());
    }

    /// `function_label` stands for the label of the program's function.
    fn splice_body(&mut self, body: &'e Body<'e>, function_label: Label) {
        let (plan, input, code_range) = (self.plan, self.cx.program.bytes, self.cx.program.code(body.function));
        self.out.code.reserve_bytes(3 * code_range.len() + 64);
        self.out.recorder.bytes.reserve(code_range.len() / 2 + 32);
        self.relax_locals(body);
        cached_locals::cache_states(&mut self.out, plan);
        self.frame.counters = CounterEmitter::begin(&mut self.out, plan);
        let mut control = ControlState::new(function_label, body, self.out.code.has_cached_state());
        let (mut copied_end, mut next_instr) = (code_range.start, InstrIdx(0));
        self.out.map_offset_to_next(copied_end);
        // Each read of a relaxed local needs a cast, so then every instruction is visited.
        let all_instrs = (!self.frame.relaxed_locals.is_empty()).then(|| Vec::from_iter(body.instrs.indices()));
        for sites in plan.group_sites(all_instrs.as_ref().unwrap_or(&body.significant_instrs)) {
            let (instr, unvisited) =
                (body[sites.instr], std::mem::replace(&mut next_instr, sites.instr.next())..sites.instr);
            if self.frame.counters.is_active() && !unvisited.is_empty() {
                self.skip_instructions(body, unvisited, &mut copied_end);
            }
            // Constant increments write no code, so this instruction's bytes can be copied with the next ones.
            if let ([site], None) = (sites.sites, &all_instrs)
                && site.chain.has_only_increments
                && !instr.opcode.is_significant()
                && !instr.opcode.may_trap()
            {
                self.add_leading_increments(site);
                continue;
            }
            self.out.code.copy_range(input, copied_end..instr.offset as usize);
            copied_end = body.get_end_offset(sites.instr);
            let prefix_start = self.out.code.get_offset();
            self.frame.instr_offset = None;
            self.splice_instruction(body, sites, &mut control);
            if self.cx.maps_offsets {
                let output = self.frame.instr_offset.unwrap_or(prefix_start);
                self.out.map_offset(OffsetMapping { input: instr.offset, prefix_start, output });
                self.out.map_offset_to_next(copied_end);
            }
        }
        std::mem::take(&mut self.frame.counters).finish(&mut self.out);
        self.out.code.replace_cached_locals(Vec::new());
        self.out.code.replace_node_selector(None);
    }

    /// Passes a straight run of instructions that have no shadows. The input is copied as far as `copied_end`.
    fn skip_instructions(&mut self, body: &Body, range: Range<InstrIdx>, copied_end: &mut usize) {
        let Some(first_trap) = body.find_first_trap(range.clone()) else { return };
        let (counters, out) = (&mut self.frame.counters, &mut self.out);
        let mut copy_until = |out: &mut ObjectBuilder, instr: InstrIdx| {
            let end = body[instr].offset as usize;
            out.code.copy_range(body.program.bytes, std::mem::replace(copied_end, end)..end);
        };
        if counters.needs_exact_offset() {
            copy_until(out, first_trap);
            counters.flush(out, InsertionPoint::BeforeInstr(first_trap));
        }
        counters.mark_trap_point(out);
        let is_fenced = |&instr: &InstrIdx| self.plan.fenced_loads.contains(instr.index());
        if let Some(load) =
            (first_trap.0..range.end.0.min(self.plan.fenced_loads.len() as u32)).map(InstrIdx).rfind(is_fenced)
        {
            copy_until(out, load.next());
            emit_fence(out);
            out.map_offset_to_next(body[load.next()].offset as usize);
        }
        // The next increment must be recorded past all that may trap.
        copy_until(out, range.end);
    }

    /// `around` advice puts a `local.set` into a block, after whose end a local with no default counts as unset.
    fn relax_locals(&mut self, body: &Body) {
        let encloses_set = |site: &Site| {
            matches!(body[site.shadow.instr].opcode, Opcode::LocalSet | Opcode::LocalTee)
                && site.chain.list_woven().any(|layer| !layer.is(When::Before))
        };
        let mut end = body.program.signature_of(body.function).params.len() as u32;
        let non_nullable = body.program.locals(body.function).into_iter().filter_map(|(count, ty)| {
            end += count;
            (to_nullable(ty) != ty).then_some(end - count..end)
        });
        let non_nullable: Vec<_> = non_nullable.collect();
        if !non_nullable.is_empty() && self.plan.sites.iter().any(encloses_set) {
            self.out.code.relax_program_locals();
            self.frame.relaxed_locals = non_nullable;
        }
    }

    /// Writes one instruction with all its shadows.
    fn splice_instruction(&mut self, body: &'e Body<'e>, sites: InstrSites<'e>, control: &mut ControlState) {
        let (instr, mut own_site) = (body[sites.instr], None);
        for (index, site) in sites.list_inline() {
            if site.shadow.kind == Kind::Instr && !instr.opcode.is_control() {
                own_site = Some((index, site));
            } else {
                self.emit_instant_site(index);
            }
        }
        if instr.opcode.is_control() {
            return self.emit_control(body, sites, control);
        }
        let layers = own_site.map_or(&[][..], |(_, site)| self.add_leading_increments(site));
        if instr.is_dead || layers.is_empty() && !instr.opcode.is_tail_call() {
            self.frame.counters.flush(&mut self.out, InsertionPoint::BeforeInstr(sites.instr));
            self.emit_plain_instruction(sites.instr);
        } else {
            let mark = self.out.code.mark_locals();
            self.emit_advised_instruction(Shadow::of_instruction(body, sites.instr), instr.opcode, own_site, layers);
            self.out.code.release_locals(mark);
        }
        if instr.opcode.is_call() && !instr.is_dead {
            self.frame.counters.record_call(&mut self.out, sites.instr, FuncIdx(instr.index));
            self.emit_after_go_export_loop(body, sites.instr);
            cached_locals::reload_states(&mut self.out);
        }
        if instr.opcode.is_tail_call() {
            control.advance_block();
        }
        self.frame.counters.begin_edge(&mut self.out, InsertionPoint::AfterInstr(sites.instr));
    }

    fn emit_advised_instruction(
        &mut self,
        shadow: Shadow,
        opcode: Opcode,
        site: Option<(SiteIdx, &'e Site)>,
        layers: &'e [Layer],
    ) {
        let point = JoinPoint::new(shadow, Core::Instruction, Default::default());
        let mut point = self.spill_operands(point, layers, opcode.is_tail_call());
        if let Some((index, _)) = site {
            self.frame.counters.flush(&mut self.out, InsertionPoint::BeforeAdvice(index));
        }
        self.frame.counters.flush(&mut self.out, InsertionPoint::BeforeInstr(shadow.instr));
        let chain = site.map(|(_, site)| &*site.chain);
        if opcode.is_tail_call() && (self.plan.keeps_frame() || chain.is_some_and(|chain| chain.keeps_frame)) {
            return self.emit_demoted_tail_call(point, layers);
        }
        point.is_preserved_tail_call = opcode.is_tail_call();
        self.emit_chain(chain, &point, layers);
        self.narrow_invoke_result(&point);
        if opcode.is_tail_call() {
            // Only `around` advice that did not proceed gets here.
            self.emit_return();
        }
    }

    /// Unless all of the chain runs here and in line, it uses the stored state and not the cached locals.
    fn emit_chain(&mut self, chain: Option<&Chain>, point: &JoinPoint<'e>, layers: &'e [Layer]) {
        let is_in_line = |chain: &Chain| {
            !chain.makes_calls && chain.list_woven().all(|layer| layer.is(When::Before) && !layer.needs_callee())
        };
        if !self.out.code.has_cached_state() || chain.is_none_or(is_in_line) {
            return self.emit_layers(point, layers);
        }
        let cached = self.out.code.replace_cached_locals(Vec::new());
        let node_selector = self.out.code.replace_node_selector(None);
        self.emit_layers(point, layers);
        self.out.code.replace_cached_locals(cached);
        self.out.code.replace_node_selector(node_selector);
        cached_locals::reload_states(&mut self.out);
    }

    fn emit_return(&mut self) {
        match self.frame.return_label {
            Some(label) => self.out.code.br(label),
            None => _ = self.out.code.sink().return_(),
        }
    }

    /// Pops into locals the operands that the layers read, and all of them if the layers need a block.
    fn spill_operands(&mut self, mut point: JoinPoint<'e>, layers: &'e [Layer], needs_all: bool) -> JoinPoint<'e> {
        let Some((body, instr)) = self.get_instruction(&point) else { return point };
        let (mut deepest_operand, mut needs_types) = (if needs_all { 0 } else { u32::MAX }, false);
        let is_enclosable = matches!(point.core, Core::Instruction);
        let may_throw = is_enclosable && self.may_throw(&point, layers);
        for layer in layers.iter().filter(|layer| layer.is_woven() && layer.get_increments().is_none()) {
            layer.visit_operands(|operand| deepest_operand = deepest_operand.min(operand));
            needs_types |= is_enclosable && !layer.is(When::Before);
            if layer.is(When::Around) || layer.needs_callee() || may_throw && !layer.is(When::Before) {
                deepest_operand = 0;
            }
        }
        if let Some(invoke) = self.find_invoke(&point) {
            point.signature = self.cx.program.call_signature(invoke.get_target());
            if deepest_operand != u32::MAX {
                point.operands = self.spill_invoke_operands(invoke).into();
            }
        } else if needs_types || deepest_operand != u32::MAX {
            point.signature = body.get_signature(instr);
            let spilled_types = point.signature.params.get(deepest_operand as usize..).unwrap_or_default();
            point.operands = self.out.code.spill_to_locals(spilled_types).into();
        }
        point
    }

    /// Returns the layers that are left to write.
    fn add_leading_increments(&mut self, site: &'e Site) -> &'e [Layer] {
        let (increments, layers) = site.chain.split_leading_increments();
        increments.for_each(|increment| self.frame.counters.add_increment(&mut self.out, site.shadow, increment));
        layers
    }

    /// Writes the chain of a shadow that has nothing inside it.
    fn emit_instant_site(&mut self, index: SiteIdx) {
        let site = &self.plan.sites[index];
        if site.chain.has_only_increments {
            self.add_leading_increments(site);
        } else {
            let mark = self.out.code.mark_locals();
            let point = JoinPoint::new(site.shadow, Core::Nothing, Default::default());
            let point = self.spill_operands(point, &site.chain.layers, false);
            let layers = self.add_leading_increments(site);
            self.frame.counters.flush(&mut self.out, InsertionPoint::BeforeAdvice(index));
            self.emit_chain(Some(&site.chain), &point, layers);
            self.out.code.get_locals(&point.operands);
            self.out.code.release_locals(mark);
        }
        self.frame.counters.begin_edge(&mut self.out, InsertionPoint::AfterAdvice(index));
    }

    /// Copies an instruction that is not a branch, and renumbers the function that it names.
    pub fn emit_plain_instruction(&mut self, index: InstrIdx) {
        let (cx, body) = (self.cx, self.body.expect("an instruction is in a body"));
        let instr = body[index];
        if instr.opcode.may_trap() && !instr.is_dead {
            self.frame.counters.mark_trap_point(&mut self.out);
        }
        match instr.opcode {
            Opcode::RefFunc if cx.renumbers_references() => {
                _ = self.out.code.sink().ref_func(cx.get_reference_index(FuncIdx(instr.index)).0)
            }
            Opcode::CallIndirect if self.is_go_dispatch(index) => {
                goroutines::emit_dispatch(&mut self.out, body.get_target(index))
            }
            Opcode::Call | Opcode::ReturnCall
                if !cx.functions.is_identity()
                    || cx.startup.buffer.is_some()
                    || cx.analyses.is_host_call(FuncIdx(instr.index)) =>
            {
                calls::emit_call(&mut self.out, body.get_encoded_target(index), instr.opcode.is_tail_call())
            }
            _ => self.copy_instruction(body, index),
        }
        if self.plan.fenced_loads.contains(index.index()) {
            emit_fence(&mut self.out);
        }
        if matches!(instr.opcode, Opcode::LocalGet | Opcode::LocalTee)
            && self.frame.relaxed_locals.iter().any(|range| range.contains(&instr.index))
        {
            self.out.code.sink().ref_as_non_null();
        }
    }

    /// The instruction being spliced, or what stands for it, is written next.
    fn mark_instruction_offset(&mut self) {
        self.frame.instr_offset = Some(self.out.code.get_offset());
    }

    #[inline]
    fn copy_instruction(&mut self, body: &Body, index: InstrIdx) {
        self.mark_instruction_offset();
        self.out.code.copy_range(body.program.bytes, body[index].offset as usize..body.get_end_offset(index));
    }
}

fn emit_fence(out: &mut ObjectBuilder) {
    out.code.open_block(&[]);
    out.code.close_block();
}
