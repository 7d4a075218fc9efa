//! Generates random pointcuts. Each has source text for the weaver, and a reference implementation on a stack of join
//! points.

use crate::programs::FUNCTION_COUNT;
use fastrand::Rng;

#[derive(Clone, Copy)]
pub struct JoinPoint {
    pub is_call: bool,
    /// The function that is executed or called.
    pub function: u32,
    pub within: Option<u32>,
    pub argument: u32,
}

pub struct Pointcut {
    is_call: bool,
    functions: Vec<u32>,
    within: Option<u32>,
    argument: Option<u32>,
    cflows: Vec<CflowTest>,
}

struct CflowTest {
    is_below: bool,
    is_negated: bool,
    inner: Pointcut,
    /// The value that the argument of the innermost match must differ from.
    argument: Option<u32>,
}

impl Pointcut {
    pub fn generate(rng: &mut Rng, depth: u32) -> Pointcut {
        let (size, cflows) =
            (rng.usize(1..4) + 2 * depth as usize, if depth == 0 { 0 } else { rng.u32(depth - 1..=depth) });
        let cflow = |rng: &mut Rng| {
            let (inner, is_negated) = (Pointcut::generate(rng, depth - 1), rng.u32(..3) == 0);
            let binds = depth == 2 && !is_negated && inner.argument.is_none() && rng.bool();
            CflowTest { is_below: rng.bool(), is_negated, inner, argument: binds.then(|| rng.u32(..3)) }
        };
        Pointcut {
            cflows: (0..cflows).map(|_| cflow(rng)).collect(),
            is_call: rng.bool(),
            functions: rng.choose_multiple(0..FUNCTION_COUNT, size),
            within: (rng.u32(..8) == 0).then(|| rng.u32(..FUNCTION_COUNT)),
            argument: (rng.u32(..5) == 0).then(|| rng.u32(..3)),
        }
    }

    /// `name` is a unique prefix for the variables that the pointcut binds.
    fn to_source(&self, name: &str) -> String {
        let functions: Vec<_> = self.functions.iter().map(|function| format!("f{function}")).collect();
        let mut parts =
            vec![format!("{}({})", if self.is_call { "call" } else { "execution" }, functions.join(" || "))];
        parts.extend(self.within.map(|function| format!("!within(f{function})")));
        parts.extend(self.argument.map(|value| format!("args({name}) && if({name} != {value})")));
        for (index, cflow) in self.cflows.iter().enumerate() {
            let (not, is_below, name) = (
                if cflow.is_negated { "!" } else { "" },
                if cflow.is_below { "below" } else { "" },
                format!("{name}{index}"),
            );
            let (binding, test) = cflow
                .argument
                .map(|value| (format!(" && args({name})"), format!(" && if({name} != {value})")))
                .unwrap_or_default();
            parts.push(format!("{not}cflow{is_below}({}{binding}){test}", cflow.inner.to_source(&name)));
        }
        parts.join(" && ")
    }

    /// Returns whether the pointcut matches the last join point of `stack`.
    pub fn matches(&self, stack: &[JoinPoint]) -> bool {
        let join_point = stack[stack.len() - 1];
        let holds = |cflow: &CflowTest| {
            let innermost = (1..=stack.len() - usize::from(cflow.is_below))
                .rev()
                .find(|&length| cflow.inner.matches(&stack[..length]));
            innermost.is_some_and(|length| Some(stack[length - 1].argument) != cflow.argument) != cflow.is_negated
        };
        join_point.is_call == self.is_call
            && self.functions.contains(&join_point.function)
            && (self.within.is_none() || join_point.within != self.within)
            && Some(join_point.argument) != self.argument
            && self.cflows.iter().all(holds)
    }
}

/// Generates an aspect that counts the entries of each pointcut in `before` or `around` advice, and hashes the exits.
pub fn generate_aspect(pointcuts: &[Pointcut], rng: &mut Rng) -> String {
    let mut text: String = (0..pointcuts.len()).map(|index| format!("state.n{index} = 'u64'\n")).collect();
    text += "state.out = 'u64'\n";
    for (index, pointcut) in pointcuts.iter().enumerate() {
        let (kind, code) = match rng.u32(..4) {
            0 => ("around", format!("n{index} += 1; proceed()")),
            1 => ("around", format!("n{index} += 1; let r = proceed(); out = out * 31 + r as u64; r")),
            _ => ("before", format!("n{index} += 1")),
        };
        text += &format!("[[advice]]\n{kind} = '{}'\ndo = '{code}'\n", pointcut.to_source("x"));
        if let Some(kind) = rng.choice(["after", "after_returning", "after_throwing"]).filter(|_| rng.bool()) {
            text += &format!("[[advice]]\n{kind} = '{}'\ndo = 'out = out * 31 + {index}'\n", pointcut.to_source("x"));
        }
    }
    text
}
