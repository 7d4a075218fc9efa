//! The constant folder, for residues and advice bodies alike.
//!
//! A folded result must equal, bit for bit, what the generated code would compute. So an operation that would trap, or
//! whose result is a NaN, is not folded.

use super::{Binary, Expr, Op, Type, Unary};

impl Expr {
    /// Builds a node from arguments that are already simplified, and simplifies it.
    pub fn new(op: Op, ty: Type, mut args: Vec<Expr>) -> Expr {
        let has_known_types = ty != Type::Unknown && args.iter().all(|arg| arg.ty != Type::Unknown);
        let get_arg_bits = |index: usize| args.get(index).and_then(Expr::bits).filter(|_| has_known_types);
        let folded = match &op {
            Op::All | Op::Any => return fold_logical(op, args),
            Op::Block => return fold_block(ty, args),
            Op::If if args[0].is_constant() => return args.swap_remove(if args[0].is_true() { 1 } else { 2 }),
            Op::While if args[0].is_false() => return Expr::nothing(),
            Op::Drop if args[0].ty.is_unit() => return args.remove(0),
            Op::Drop if args[0].is_constant() || matches!(args[0].op, Op::Local(_)) => return Expr::nothing(),
            Op::Cast | Op::Reinterpret if has_known_types && args[0].ty == ty => return args.remove(0),
            Op::Unary(Unary::Not) if args[0].op == op => return args.remove(0).args.remove(0),
            Op::Cast => get_arg_bits(0).and_then(|bits| fold_cast(&args[0].ty, bits, &ty)),
            Op::Reinterpret => get_arg_bits(0),
            Op::Unary(operator) => get_arg_bits(0).map(|bits| fold_unary(*operator, &ty, bits)),
            Op::Binary(operator) => match (&args[0].op, &args[1].op, get_arg_bits(0).zip(get_arg_bits(1))) {
                (Op::Text(left), Op::Text(right), _) => Some(((left == right) == (*operator == Binary::Equal)).into()),
                (.., operands) => operands.and_then(|(left, right)| fold_binary(*operator, &args[0].ty, left, right)),
            },
            Op::Lookup(table) => match (&args[0].op, get_arg_bits(0)) {
                (Op::Text(key), _) => return table.get(&[key], None, &ty),
                (_, Some(key)) if args[0].ty.is_integer() => {
                    return table.get(&[args[0].ty.integer(key).to_string()], None, &ty);
                }
                _ => None,
            },
            _ => None,
        };
        match folded {
            Some(bits) => Expr::constant(bits, ty),
            None => Expr { op, ty, args },
        }
    }

    /// The default value of `ty`: zero, or the empty string.
    pub fn default_of(ty: &Type) -> Expr {
        match ty {
            Type::Str => Expr::text(""),
            _ if ty.is_unit() => Expr::nothing(),
            _ => Expr::constant(0, ty.clone()),
        }
    }

    pub fn all(tests: Vec<Expr>) -> Expr {
        fold_logical(Op::All, tests)
    }

    pub fn any(tests: Vec<Expr>) -> Expr {
        fold_logical(Op::Any, tests)
    }

    pub fn negated(self) -> Expr {
        Expr::new(Op::Unary(Unary::Not), Type::Bool, vec![self])
    }

    /// Rebuilds and simplifies the tree bottom-up, passing each node through `replace`. Constant locals are propagated.
    /// `replace` never sees a branch that a constant condition excludes.
    pub fn fold(&self, replace: &mut impl FnMut(Expr) -> Expr) -> Expr {
        self.fold_with(&mut Vec::new(), replace)
    }

    fn fold_with(&self, constant_locals: &mut Vec<Option<Expr>>, replace: &mut impl FnMut(Expr) -> Expr) -> Expr {
        let mut args = Vec::with_capacity(self.args.len());
        for arg in &self.args {
            args.push(arg.fold_with(constant_locals, replace));
            match (&self.op, args.as_slice()) {
                (Op::If, [condition]) if condition.is_constant() => {
                    return self.args[if condition.is_true() { 1 } else { 2 }].fold_with(constant_locals, replace);
                }
                (Op::Let(local), [value]) if value.is_constant() => {
                    constant_locals.resize(constant_locals.len().max(*local as usize + 1), None);
                    constant_locals[*local as usize] = args.pop();
                    return Expr::nothing();
                }
                _ => {}
            }
        }
        if let Op::Local(local) = self.op
            && let Some(Some(value)) = constant_locals.get(local as usize)
        {
            return value.clone();
        }
        replace(Expr::new(self.op.clone(), self.ty.clone(), args))
    }
}

fn fold_logical(op: Op, tests: Vec<Expr>) -> Expr {
    let absorbing_bits = u64::from(op == Op::Any);
    let mut operands = Vec::new();
    for test in tests {
        match test.bits() {
            Some(bits) if bits != absorbing_bits => {}
            Some(_) if operands.iter().any(has_effects) => {
                operands.push(test);
                break;
            }
            Some(_) => return test,
            None if test.op == op => operands.extend(test.args),
            None => operands.push(test),
        }
    }
    match operands.len() {
        0 => Expr::boolean(op == Op::All),
        1 => operands.remove(0),
        _ => Expr { op, ty: Type::Bool, args: operands },
    }
}

/// Whether skipping `test` could be observed, even if only because it would have trapped.
fn has_effects(test: &Expr) -> bool {
    match test.op {
        Op::Call(_) | Op::Random | Op::Proceed(_) | Op::Block | Op::If | Op::Return | Op::Trap(_) | Op::Load(_) => true,
        Op::Binary(Binary::Divide | Binary::Remainder)
            if test.ty.is_integer() && test.args[1].bits().is_none_or(|divisor| divisor == 0) =>
        {
            true
        }
        _ => test.args.iter().any(has_effects),
    }
}

fn fold_block(ty: Type, parts: Vec<Expr>) -> Expr {
    let mut args = Vec::with_capacity(parts.len());
    for part in parts {
        if part.op == Op::Block { args.extend(part.args) } else { args.push(part) }
    }
    if args.len() == 1 { args.remove(0) } else { Expr { op: Op::Block, ty, args } }
}

fn fold_unary(operator: Unary, ty: &Type, bits: u64) -> u64 {
    match operator {
        Unary::Not if *ty == Type::Bool => bits ^ 1,
        Unary::Not => ty.truncate(!bits),
        Unary::Negate if ty.is_float() => bits ^ if ty.is_wide() { 1 << 63 } else { 1 << 31 },
        Unary::Negate => ty.truncate(bits.wrapping_neg()),
    }
}

fn fold_binary(operator: Binary, ty: &Type, left: u64, right: u64) -> Option<u64> {
    use Binary::*;
    if operator.is_comparison() {
        let order = match ty.is_float() {
            true => ty.decode_float(left).partial_cmp(&ty.decode_float(right)),
            false => Some(ty.integer(left).cmp(&ty.integer(right))),
        };
        let is_true = order.map_or(operator == NotEqual, |order| match operator {
            Equal => order.is_eq(),
            NotEqual => order.is_ne(),
            Less => order.is_lt(),
            LessOrEqual => order.is_le(),
            Greater => order.is_gt(),
            _ => order.is_ge(),
        });
        return Some(is_true.into());
    }
    if ty.is_float() {
        // An `f64` has more than twice the precision of an `f32`, so rounding twice gives the same result as rounding once.
        let (left, right) = (ty.decode_float(left), ty.decode_float(right));
        let value = match operator {
            Add => left + right,
            Subtract => left - right,
            Multiply => left * right,
            Divide => left / right,
            _ => return None,
        };
        return (!value.is_nan()).then(|| ty.encode_float(value));
    }
    let (left, right, shift) = (ty.integer(left), ty.integer(right), right & if ty.is_wide() { 63 } else { 31 });
    let value = match operator {
        Add => left + right,
        Subtract => left - right,
        Multiply => left.wrapping_mul(right),
        Divide => left.checked_div(right)?,
        Remainder => left.checked_rem(right)?,
        And => left & right,
        Or => left | right,
        Xor => left ^ right,
        ShiftLeft => left << shift,
        ShiftRight => left >> shift,
        Min => left.min(right),
        _ => left.max(right),
    };
    Some(ty.truncate(value as u64))
}

fn fold_cast(from: &Type, bits: u64, to: &Type) -> Option<u64> {
    match (from.is_float(), to.is_float()) {
        (false, false) => Some(to.truncate(from.integer(bits) as u64)),
        (false, true) => to.fit(from.integer(bits)),
        (true, false) => to.fit((from.decode_float(bits) as i128).clamp(to.bounds().0, to.bounds().1)),
        (true, true) => (!from.decode_float(bits).is_nan()).then(|| to.encode_float(from.decode_float(bits))),
    }
}
