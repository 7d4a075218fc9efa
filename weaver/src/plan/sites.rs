//! A site is a shadow with its chain. This file finds the sites of an instruction or an edge.

use super::{Chain, FunctionPlan, Shadow};
use crate::aspect::Kind;
use crate::indices::define_index;
use crate::program::{Body, Edge, EdgeKind, InstrIdx};
use std::sync::Arc;

define_index! {
    /// An index in [`FunctionPlan::sites`].
    SiteIdx
}

#[derive(Clone)]
pub struct Site {
    pub shadow: Shadow,
    /// Shadows that match alike share a chain.
    pub chain: Arc<Chain>,
}

/// The sites at one instruction.
#[derive(Clone, Copy)]
pub struct InstrSites<'p> {
    pub instr: InstrIdx,
    first: u32,
    pub sites: &'p [Site],
}

impl<'p> InstrSites<'p> {
    /// Those whose advice runs before the instruction.
    pub fn list_inline(self) -> impl Iterator<Item = (SiteIdx, &'p Site)> {
        (self.first..).map(SiteIdx).zip(self.sites).take_while(|(_, site)| site.shadow.is_inline())
    }

    /// The instruction's own site, and the site of one of its successors.
    fn select_successor(self, successor: u32) -> (Option<&'p Site>, Option<SiteIdx>) {
        let (inline, successors) = self.sites.split_at(self.list_inline().count());
        let found = successors.binary_search_by_key(&successor, |site| site.shadow.successor).ok();
        let own = inline.last().filter(|site| site.shadow.kind == Kind::Instr);
        (own, found.map(|index| SiteIdx(self.first + (inline.len() + index) as u32)))
    }
}

impl FunctionPlan<'_> {
    /// In order, each instruction that has sites or is among `also`.
    pub fn group_sites<'p>(&'p self, also: &[InstrIdx]) -> impl Iterator<Item = InstrSites<'p>> {
        const END: InstrIdx = InstrIdx(u32::MAX);
        let (sites, mut next_site, mut next_other) = (&self.sites.raw[..], 0, 0);
        std::iter::from_fn(move || {
            let other = also.get(next_other).copied().unwrap_or(END);
            let (first, instr) = (next_site, sites.get(next_site).map_or(other, |site| site.shadow.instr.min(other)));
            next_other += usize::from(other == instr);
            next_site += sites[first..].iter().take_while(|site| site.shadow.instr == instr).count();
            (instr != END).then(|| InstrSites { instr, first: first as u32, sites: &sites[first..next_site] })
        })
    }

    pub fn find_sites(&self, instr: InstrIdx) -> InstrSites<'_> {
        let first = self.sites.raw.partition_point(|site| site.shadow.instr < instr);
        let rest = &self.sites.raw[first..];
        InstrSites {
            instr,
            first: first as u32,
            sites: &rest[..rest.partition_point(|site| site.shadow.instr == instr)],
        }
    }

    /// The sites that apply when `edge` is taken: its terminator's own, which may increment by successor, and the
    /// edge's `branch()`, `handler()` or `loop()`. `nearby` saves a search if they are the terminator's sites.
    #[inline]
    pub fn find_edge_sites<'p>(
        &'p self,
        body: &Body,
        edge: &Edge,
        nearby: InstrSites<'p>,
    ) -> (Option<&'p Site>, Option<SiteIdx>) {
        if self.has_no_edge_sites { (None, None) } else { self.search_edge_sites(body, edge, nearby) }
    }

    fn search_edge_sites<'p>(
        &'p self,
        body: &Body,
        edge: &Edge,
        nearby: InstrSites<'p>,
    ) -> (Option<&'p Site>, Option<SiteIdx>) {
        let terminator = body.cfg.blocks[edge.source].terminator;
        match edge.kind {
            EdgeKind::Fallthrough | EdgeKind::Exit => (None, None),
            // Of jumps, only the one into a loop has a site.
            EdgeKind::Jump if !body[terminator].opcode.opens_block() => (None, None),
            _ if nearby.instr == terminator => nearby.select_successor(edge.successor),
            _ => self.find_sites(terminator).select_successor(edge.successor),
        }
    }
}
