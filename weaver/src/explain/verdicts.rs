//! For each advice and each shadow: whether the advice runs there always, sometimes or never, and why.

use crate::analysis::{Analyses, CallPaths, Node};
use crate::ir::{ClauseId, Op};
use crate::matcher::{ResolvedAspects, Rule, describe_shadow};
use crate::plan::{AdviceId, FunctionPlan, Layer, RemovalReason, Role};
use format::text::{escape_controls, format_thousands};
use std::collections::BTreeMap;
use std::fmt::Write;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Advice(AdviceId),
    Update(ClauseId),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Always,
    Sometimes,
    Never,
    Hidden,
}

impl Verdict {
    fn as_str(self) -> &'static str {
        match self {
            Verdict::Always => "always",
            Verdict::Sometimes => "sometimes",
            Verdict::Never => "never",
            Verdict::Hidden => "hidden",
        }
    }
}

#[derive(Default)]
struct ShadowGroup {
    count: u64,
    /// Those of the first shadows, each with its reasons.
    descriptions: Vec<String>,
}

/// The shadows of each subject that have each verdict.
#[derive(Default)]
pub struct Verdicts(BTreeMap<(Subject, Verdict), ShadowGroup>);

impl Verdicts {
    /// Whether `other` has shadows in a group that has fewer than `limit` descriptions here.
    pub fn lacks_descriptions_for(&self, other: &Verdicts, limit: usize) -> bool {
        other.0.keys().any(|key| self.0.get(key).is_none_or(|group| group.descriptions.len() < limit))
    }

    /// Keeps at most `limit` descriptions in each group.
    pub fn merge(&mut self, other: Verdicts, limit: usize) {
        for (key, ShadowGroup { count, descriptions }) in other.0 {
            let group = self.0.entry(key).or_default();
            group.count += count;
            group.descriptions.extend(descriptions.into_iter().take(limit - group.descriptions.len()));
        }
    }

    /// With `omits_unmatched`, a subject that has no shadow is left out.
    pub fn render(&self, aspects: &ResolvedAspects, omits_unmatched: bool) -> String {
        let mut text = String::new();
        for subject in
            aspects.advice.indices().map(Subject::Advice).chain(aspects.clauses.indices().map(Subject::Update))
        {
            let groups = self.0.range((subject, Verdict::Always)..=(subject, Verdict::Hidden));
            let groups: Vec<_> = groups.map(|((_, verdict), group)| (verdict.as_str(), group)).collect();
            if omits_unmatched && groups.is_empty() {
                continue;
            }
            let counts: Vec<_> =
                groups.iter().map(|(verdict, group)| format!("{} {verdict}", format_thousands(group.count))).collect();
            let counts = if counts.is_empty() { "no shadows".to_owned() } else { counts.join(", ") };
            _ = writeln!(text, "{}\n  {counts}", describe_subject(aspects, subject));
            for (verdict, ShadowGroup { count, descriptions }) in groups {
                descriptions.iter().for_each(|description| _ = writeln!(text, "  {verdict:<10} {description}"));
                if *count > descriptions.len() as u64 {
                    let omitted = format_thousands(count - descriptions.len() as u64);
                    _ = writeln!(text, "  {verdict:<10} and {omitted} more; name a function to see all of its own");
                }
            }
            text.push('\n');
        }
        let mut removals: Vec<_> = aspects.advice.iter().filter_map(describe_removed_tracematch).collect();
        removals.dedup();
        text + &removals.concat()
    }
}

fn describe_subject(aspects: &ResolvedAspects, subject: Subject) -> String {
    let (heading, selector) = match subject {
        Subject::Advice(id) => {
            let Rule { advice, selector, .. } = &aspects.advice[id];
            let symbol = advice
                .symbol
                .as_ref()
                .map(|symbol| format!("symbol `{}`, ", symbol.event.tracematch.symbols[symbol.index]));
            (format!("{}{} {}", symbol.unwrap_or_default(), advice.when.key(), advice.pointcut.text), selector)
        }
        Subject::Update(id) => (format!("updates of {}", aspects.describe_clause(id)), &aspects.clauses[id].selector),
    };
    escape_controls(&format!("{}: {heading}", selector.describe_location()))
}

fn describe_removed_tracematch(rule: &Rule) -> Option<String> {
    let (source, disabled) = (&rule.get_aspect().source, rule.disabled.as_ref()?);
    let line = source.line_of(rule.advice.symbol.as_ref()?.event.tracematch.span);
    let symbols = disabled.missing_symbols.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
    let text =
        format!("{}:{line}: this tracematch is removed whole: no reachable shadow matches {symbols}", source.path);
    Some(escape_controls(&text) + "\n\n")
}

pub struct VerdictCollector<'c> {
    aspects: &'c ResolvedAspects<'c>,
    analyses: &'c Analyses<'c>,
    call_paths: CallPaths<'c>,
}

impl<'c> VerdictCollector<'c> {
    pub fn new(aspects: &'c ResolvedAspects<'c>, analyses: &'c Analyses<'c>) -> VerdictCollector<'c> {
        VerdictCollector { aspects, analyses, call_paths: CallPaths::new(&analyses.graph, analyses.cflow.as_ref()) }
    }

    /// Counts all the shadows of `plan`, and describes at most `limit` in each group.
    pub fn collect(&self, plan: &FunctionPlan, limit: usize) -> Verdicts {
        let (body, mut verdicts) = (plan.body.as_ref(), Verdicts::default());
        for site in plan.list_sites() {
            let mut add_shadow = |subject, verdict, list_reasons: &dyn Fn() -> Vec<String>| {
                let group = verdicts.0.entry((subject, verdict)).or_default();
                group.count += 1;
                if group.descriptions.len() < limit {
                    let lines =
                        [vec![describe_shadow(self.aspects.program, body, site.shadow)], list_reasons()].concat();
                    group.descriptions.push(lines.join("\n               "));
                }
            };
            for &(advice, module) in &site.chain.hidden {
                add_shadow(Subject::Advice(advice), Verdict::Hidden, &|| {
                    let (source, span) =
                        (&self.aspects.modules[module].owner.source, self.aspects.modules[module].declaration.span);
                    vec![format!(
                        "the open module at {}:{} does not advertise it",
                        escape_controls(&source.path),
                        source.line_of(span)
                    )]
                });
            }
            site.chain.visit_layers(&mut |layer| {
                let subject = match &layer.role {
                    Role::Advice(advice) if advice.id != AdviceId::EXIT => Subject::Advice(advice.id),
                    Role::Enter(clause, _) => Subject::Update(*clause),
                    _ => return,
                };
                let verdict = match layer.removal {
                    Some(RemovalReason::Merged) => Verdict::Sometimes,
                    Some(_) => Verdict::Never,
                    None if layer.residue.is_true() => Verdict::Always,
                    None => Verdict::Sometimes,
                };
                let locate =
                    || self.analyses.graph.locate(site.shadow.kind, plan.function, site.shadow.get_target(body));
                add_shadow(subject, verdict, &|| self.list_reasons(layer, locate().outer));
            });
        }
        verdicts
    }

    /// The reasons for the verdict of `layer`, whose shadow is in `node`.
    fn list_reasons(&self, layer: &Layer, node: Node) -> Vec<String> {
        let removal = match layer.removal {
            Some(RemovalReason::Unreachable) => "nothing can call this function",
            Some(RemovalReason::Unobserved) => "no remaining test can be reached from it",
            Some(RemovalReason::AlreadyInside) => "the clause already holds wherever it runs",
            Some(RemovalReason::GoDispatch) => "Go's dispatch loop makes no call of the source program",
            Some(RemovalReason::Unmatchable) => "its tracematch is removed",
            Some(RemovalReason::Decided | RemovalReason::Merged) | None => return self.describe_residue(layer, node),
        };
        vec![removal.to_owned()]
    }

    fn describe_residue(&self, layer: &Layer, node: Node) -> Vec<String> {
        let describe_clause = |clause| escape_controls(&self.aspects.describe_clause(clause));
        let find_path = |clause, is_inside| self.call_paths.find_path(clause, is_inside, node);
        let mut reasons = Vec::new();
        for &(clause, holds) in &layer.decided_queries {
            let claim = if holds { "every path here is inside" } else { "no path here is inside" };
            let example = find_path(clause, holds).map_or(String::new(), |path| format!(", as in {path}"));
            reasons.push(format!("{claim} `{}`{example}", describe_clause(clause)));
        }
        let conjuncts =
            if layer.residue.op == Op::All { &layer.residue.args[..] } else { std::slice::from_ref(&layer.residue) };
        for conjunct in conjuncts.iter().filter(|conjunct| !conjunct.is_constant()) {
            let previous_count = reasons.len();
            conjunct.walk(&mut |expr| match expr.op {
                Op::InCflow(clause) => {
                    reasons.push(format!("`{}` is tested", describe_clause(clause)));
                    reasons.extend(find_path(clause, true).map(|path| format!("  inside by {path}")));
                    reasons.extend(find_path(clause, false).map(|path| format!("  outside by {path}")));
                }
                Op::CalleeIn(_) => reasons.push("the target of the call is tested".to_owned()),
                _ => {}
            });
            reasons.extend((reasons.len() == previous_count).then(|| "its `if` is tested".to_owned()));
        }
        reasons
    }
}
