//! Checks names, indexing and assignment in advice.
//!
//! A name resolves to a local or a binding, or else to a state, a parameter or a built-in constant, in that order.

use super::checker::{Checker, create_node};
use super::inference::Constraint;
use crate::aspect::ast::{Form, Number};
use crate::aspect::{Node, ParamValue, Per, State};
use crate::diagnostics::{SourceResult, Span, find_nearest_names};
use crate::ir::{Binary, Expr, Jp, Op, StateId, Table, Type};
use format::text::pluralize;
use std::sync::Arc;

pub(super) fn is_name(node: &Node, expected: &str) -> bool {
    matches!(&node.form, Form::Name(name) if name == expected)
}

impl<'a> Checker<'a> {
    fn find_local(&self, name: &str) -> Option<&Option<Expr>> {
        self.names.iter().rev().find(|(local_name, _)| local_name == name).map(|(_, value)| value)
    }

    pub fn resolve_state(&self, node: &Node) -> Option<(StateId, &'a State)> {
        let Form::Name(name) = &node.form else { return None };
        self.find_state(name)
    }

    fn find_state(&self, name: &str) -> Option<(StateId, &'a State)> {
        let mut states = (self.context.first_state..).map(StateId).zip(&self.context.aspect.state);
        states.find(|(_, state)| state.ident.name == name).filter(|_| self.find_local(name).is_none())
    }

    fn find_param(&self, name: &str) -> Option<&'a ParamValue> {
        self.context.aspect.params.get(name).filter(|_| self.find_local(name).is_none())
    }

    pub fn find_numeric_param(&self, name: &str) -> Option<Number> {
        if let Some(ParamValue::Number(number)) = self.find_param(name) { Some(*number) } else { None }
    }

    /// Only the check without a program is charged, because the later checks see the same code again.
    fn charge_param_use(&self, value: &ParamValue, span: Span) -> SourceResult<()> {
        match self.context.program {
            None => self.context.aspect.params.charge_expansion(value.count_bytes(), span),
            Some(_) => Ok(()),
        }
    }

    fn lower_param(&mut self, value: &ParamValue, ty: Option<Type>, span: Span) -> Expr {
        match value {
            ParamValue::Number(Number::Integer(n)) if ty.is_none() && Type::I32.fit(*n).is_none() => {
                let ty = self.inference.create_variable(Constraint::Integer, Type::I64);
                self.inference.create_literal(Number::Integer(*n), Some(ty), span)
            }
            ParamValue::Number(number) => self.inference.create_literal(*number, ty, span),
            ParamValue::Bool(value) => Expr::boolean(*value),
            ParamValue::Str(text) => Expr::text(text),
            ParamValue::Table(_) => unreachable!("tables are indexed, and do not nest"),
        }
    }

    pub fn check_name(&mut self, name: &str, span: Span) -> SourceResult<Expr> {
        if let Some(local) = self.find_local(name) {
            let hint = "bind it in every alternative of `||`, outside any `!`, and before an `if` that uses it";
            return local.clone().ok_or_else(|| span.error(format!("`{name}` is not always bound here"), hint));
        }
        if let Some((id, state)) = self.find_state(name) {
            return Ok(create_node(Op::Read(id), state.ty.clone(), self.check_keys(span, state, &[])?));
        }
        match self.find_param(name) {
            Some(ParamValue::Table(_)) => {
                Err(span.error(format!("`{name}` is a table"), format!("give it a key: `{name}[jp.instr]`")))
            }
            Some(value) => self.charge_param_use(value, span).map(|()| self.lower_param(value, None, span)),
            None => find_builtin_constant(name).ok_or_else(|| {
                let aspect = self.context.aspect;
                let states = aspect.state.iter().map(|state| &state.ident.name);
                let params = aspect.params.values.iter().map(|(ident, _)| &ident.name);
                let known = self.names.iter().map(|(name, _)| name).chain(states).chain(params);
                let hint = match find_nearest_names(name, known).first() {
                    Some(nearest) => format!("did you mean `{nearest}`?"),
                    None => "declare it in `[state]` or `[params]`, with `let`, or bind it with `args(..)`".to_owned(),
                };
                span.error(format!("unknown name `{name}`"), hint)
            }),
        }
    }

    /// Returns the keys of an access to `state`. For a map, they are its `per` and then `explicit_keys`.
    pub fn check_keys(&mut self, span: Span, state: &State, explicit_keys: &[Node]) -> SourceResult<Vec<Expr>> {
        let name = &state.ident.name;
        let explicit_keys = match explicit_keys {
            [Node { form: Form::Tuple(parts), .. }] => parts,
            _ => explicit_keys,
        };
        if explicit_keys.len() != state.keys.len() {
            let types: Vec<_> = state.keys.iter().map(Type::to_string).collect();
            return Err(match state.is_map() {
                true => span.error(
                    format!("`{name}` takes {}", pluralize(types.len(), "key")),
                    format!("write `{name}[{}]`", types.join(", ")),
                ),
                false => {
                    span.error(format!("`{name}` is not a map"), "give it a `key` in `[state]`, or remove the brackets")
                }
            });
        }
        if self.join_point.is_none() && matches!(state.per, Per::Function | Per::Shadow | Per::Cflow(_)) {
            let hint = "a `[[function]]` runs at no join point: use a map, and pass the key in";
            return Err(span.error(format!("`{name}` belongs to a join point"), hint));
        }
        let per = state.per.key().filter(|_| state.is_map()).map(|ty| {
            let field = match ty {
                Type::Function => Jp::Function,
                Type::Shadow => Jp::Shadow,
                _ => Jp::Stack,
            };
            Ok(Expr::leaf(Op::Jp(field), ty))
        });
        per.into_iter().chain(explicit_keys.iter().zip(&state.keys).map(|(key, ty)| self.check_as(key, ty))).collect()
    }

    /// Splits `map[a][b]` or `map[a, b]` into the map and its keys.
    fn flatten_index<'n>(mut map: &'n Node, keys: &[Node]) -> (&'n Node, Vec<Node>) {
        let mut all_keys = keys.to_vec();
        while let Form::Index(inner, keys) = &map.form {
            all_keys.splice(0..0, keys.iter().cloned());
            map = inner;
        }
        (map, all_keys)
    }

    pub fn check_index(&mut self, span: Span, map: &Node, keys: &[Node]) -> SourceResult<Expr> {
        let (map, keys) = Checker::flatten_index(map, keys);
        if let Some((id, state)) = self.resolve_state(map) {
            return Ok(create_node(Op::Read(id), state.ty.clone(), self.check_keys(span, state, &keys)?));
        }
        let param = if let Form::Name(name) = &map.form { self.find_param(name) } else { None };
        let (Some(param_value @ ParamValue::Table(table)), [key]) = (param, keys.as_slice()) else {
            if !matches!(param, Some(ParamValue::Table(_))) {
                self.check_expression(map)?;
            }
            return Err(
                span.error("this cannot be indexed like this", "a map takes its keys, and a table parameter one key")
            );
        };
        self.charge_param_use(param_value, span)?;
        let value = self.check_expression(key)?;
        let is_key = |ty: &Type| ty.is_integer() || matches!(ty, Type::Str | Type::Function);
        self.require_type(key.span, &value.ty, "an integer, a `str` or a `function`", is_key)?;
        let ty = match table.entries.first().map(|(_, value)| value) {
            Some(ParamValue::Bool(_)) => Type::Bool,
            Some(ParamValue::Str(_)) => Type::Str,
            _ if table.entries.iter().any(|(_, value)| matches!(value, ParamValue::Number(Number::Float(..)))) => {
                self.inference.create_variable(Constraint::Float, Type::F64)
            }
            _ => self.inference.create_variable(Constraint::Integer, Type::I64),
        };
        let entries = table
            .entries
            .iter()
            .map(|(pattern, value)| (pattern.clone(), self.lower_param(value, Some(ty.clone()), span)));
        Ok(create_node(Op::Lookup(Arc::new(Table { entries: entries.collect() })), ty, [value]))
    }

    pub fn check_assignment(
        &mut self,
        span: Span,
        operator: Option<Binary>,
        target: &Node,
        value: &Node,
    ) -> SourceResult<Expr> {
        let mut current = self.check_expression(target)?;
        let mut assigned_value = match operator {
            Some(operator) => self.check_right_operand(operator, target.span, &current.ty, value)?,
            None if matches!(current.op, Op::GetGlobal(_)) => self.check_as_bits(value, &current.ty)?,
            None => self.check_as(value, &current.ty)?,
        };
        let op = match current.op {
            Op::Read(id) => {
                current.args.push(assigned_value);
                return Ok(create_node(
                    operator.map_or(Op::Write(id), |operator| Op::Update(id, operator)),
                    Type::unit(),
                    current.args,
                ));
            }
            Op::Local(local) if local >= self.first_assignable_local => {
                self.is_assigned[local as usize] = true;
                Op::SetLocal(local)
            }
            Op::GetGlobal(global) if self.context.program.is_none_or(|program| program.global(global).1) => {
                Op::SetGlobal(global)
            }
            Op::GetGlobal(_) => {
                return Err(span.error("this global is immutable", "the module declares it without `mut`"));
            }
            _ => {
                let hint = "state, `let` names and `program.` globals can change; `proceed(..)` takes new arguments";
                return Err(target.span.error("this cannot be assigned to", hint));
            }
        };
        if let Some(operator) = operator {
            assigned_value = create_node(Op::Binary(operator), current.ty.clone(), [current, assigned_value]);
        }
        Ok(create_node(op, Type::unit(), [assigned_value]))
    }
}

/// Evaluates `true`, `false`, or a path such as `u32::MAX`.
fn find_builtin_constant(path: &str) -> Option<Expr> {
    if let Ok(value) = path.parse() {
        return Some(Expr::boolean(value));
    }
    let (ty, name) = path.split_once("::")?;
    let ty = Type::from_name(ty).filter(Type::is_number)?;
    let max = if ty == Type::F32 { f32::MAX.into() } else { f64::MAX };
    let bits = match (name, ty.is_float()) {
        ("MIN", false) => ty.fit(ty.bounds().0)?,
        ("MAX", false) => ty.fit(ty.bounds().1)?,
        ("MIN", true) => ty.encode_float(-max),
        ("MAX", true) => ty.encode_float(max),
        ("INFINITY", true) => ty.encode_float(f64::INFINITY),
        ("NEG_INFINITY", true) => ty.encode_float(f64::NEG_INFINITY),
        ("NAN", true) => ty.encode_float(f64::NAN),
        _ => return None,
    };
    Some(Expr::constant(bits, ty))
}
