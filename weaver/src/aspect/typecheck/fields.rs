//! Checks field accesses in advice: `jp.*`, the program's globals, the elements of tuples, and `function.import`.

use super::checker::{Checker, create_node};
use super::names::is_name;
use crate::aspect::ast::Form;
use crate::aspect::{Kind, Kinds, Node, When};
use crate::diagnostics::{Ident, SourceResult, find_nearest_names, format_name_list, format_nearest_names, suggest};
use crate::ir::{Expr, Jp, Op, Pattern, Table, Type};
use crate::program::Program;
use format::module::NameTable;
use std::sync::Arc;

const JP_FIELDS: [&str; 17] = [
    "function", "index", "shadow", "stack", "depth", "offset", "line", "instr", "way", "callee", "address", "size",
    "elements", "memory", "local", "args", "results",
];

impl Checker<'_> {
    pub fn check_field(&mut self, owner: &Node, field: &Ident) -> SourceResult<Expr> {
        if is_name(owner, "jp") {
            return self.check_join_point_field(field);
        }
        if is_name(owner, "program") {
            let Some(program) = self.context.program else { return Ok(Expr::leaf(Op::GetGlobal(0), Type::Unknown)) };
            let global = resolve_member(field, "global", &program.names().globals, program.types().global_count())?;
            return Ok(Expr::leaf(Op::GetGlobal(global), Type::of(program.global(global).0)));
        }
        if is_name(owner, "memory") {
            return Err(field.span.error("this is a function", format!("call it: `memory.{}(..)`", field.name)));
        }
        let value = self.check_expression(owner)?;
        if field.name == "import" && self.inference.resolve_shallow(&value.ty) == Type::Function {
            return Ok(create_node(
                Op::Lookup(Arc::new(create_import_name_table(self.context.program))),
                Type::Str,
                [value],
            ));
        }
        let element_index = field.name.parse::<u32>().ok();
        let ty = match (self.inference.resolve_shallow(&value.ty), element_index) {
            (Type::Tuple(parts), Some(index)) => parts.get(index as usize).cloned(),
            (Type::Unknown, Some(_)) => Some(Type::Unknown),
            _ => None,
        };
        let message = format!("{} has no field `{}`", self.inference.describe_type(&value.ty), field.name);
        let ty =
            ty.ok_or_else(|| field.span.error(message, "several results are numbered from `.0`; a method needs `()`"))?;
        Ok(create_node(Op::Part(element_index.unwrap_or(0)), ty, [value]))
    }

    pub fn check_join_point_field(&mut self, field: &Ident) -> SourceResult<Expr> {
        let name = field.name.as_str();
        let kinds = self.join_point.map(|(kinds, _)| kinds).unwrap_or_default();
        let require_kinds = |expected: &[Kind]| match kinds.intersects(Kinds::of(expected)) {
            true => Ok(()),
            false => {
                let hint = format!(
                    "it belongs to {}",
                    format_name_list(&expected.iter().map(|kind| format!("{}()", kind.name())).collect::<Vec<_>>())
                );
                Err(field.span.error(format!("these join points have no `jp.{name}`"), hint))
            }
        };
        let is_allowed_in_function =
            ["stack", "depth"].contains(&name) || self.has_import_signature && ["function", "index"].contains(&name);
        if self.join_point.is_none() && !is_allowed_in_function && JP_FIELDS.contains(&name) {
            let hint = "pass the value in from advice";
            return Err(field.span.error(format!("a `[[function]]` has no `jp.{name}`"), hint));
        }
        let leaf = |field, ty| Expr::leaf(Op::Jp(field), ty);
        let memory_kinds = [Kind::Load, Kind::Store, Kind::Instr];
        Ok(match name {
            "function" => leaf(Jp::Function, Type::Function),
            "shadow" => leaf(Jp::Shadow, Type::Shadow),
            "stack" => leaf(Jp::Stack, Type::Stack),
            "instr" => leaf(Jp::Instr, Type::Str),
            "index" => self.create_polymorphic_integer(Op::Jp(Jp::Index), Type::U32),
            "depth" => self.create_polymorphic_integer(Op::Jp(Jp::Depth), Type::U32),
            "offset" => self.create_polymorphic_integer(Op::Jp(Jp::Offset), Type::U32),
            "line" => self.create_polymorphic_integer(Op::Jp(Jp::Line), Type::U32),
            "way" => require_kinds(&[Kind::Branch, Kind::Handler])
                .map(|()| self.create_polymorphic_integer(Op::Jp(Jp::Successor), Type::U32))?,
            "callee" => require_kinds(&[Kind::Call, Kind::Instr]).map(|()| leaf(Jp::Callee, Type::Function))?,
            "address" => require_kinds(&memory_kinds).map(|()| leaf(Jp::Address(kinds.has(Kind::Store)), Type::U64))?,
            "size" => {
                require_kinds(&memory_kinds).map(|()| self.create_polymorphic_integer(Op::Jp(Jp::Size), Type::U64))?
            }
            "elements" => self.create_polymorphic_integer(Op::Jp(Jp::Elements), Type::U64),
            "memory" => require_kinds(&memory_kinds)
                .map(|()| self.create_polymorphic_integer(Op::Jp(Jp::Memory(kinds.has(Kind::Store))), Type::U32))?,
            "local" => return Err(field.span.error("`jp.local` needs a number", "write `jp.local(0)`")),
            "args" | "results" => {
                let hint = "put it alone in a placeholder of `print`; to compute with values, bind them with `args(..)` or `result(..)`";
                return Err(field.span.error(format!("`jp.{name}` can only be printed"), hint));
            }
            _ => return Err(field.span.error(format!("there is no `jp.{name}`"), suggest(name, JP_FIELDS))),
        })
    }

    /// Checks the value of a hole in a format string. Only there are `jp.args` and `jp.results` allowed.
    pub fn check_hole_value(&mut self, node: &Node) -> SourceResult<Expr> {
        let field = match &node.form {
            Form::Field(owner, field)
                if is_name(owner, "jp") && (self.join_point.is_some() || self.has_import_signature) =>
            {
                field.name.as_str()
            }
            _ => "",
        };
        match field {
            "args" => Ok(Expr::leaf(Op::Jp(Jp::Args), Type::Unknown)),
            "results" if self.join_point.is_some_and(|(_, when)| when == When::AfterReturning) => {
                Ok(Expr::leaf(Op::Jp(Jp::Results), Type::Unknown))
            }
            "results" => {
                let hint = "use `after_returning`, or print the value of `proceed()`";
                Err(node.span.error("there are no results here", hint))
            }
            _ => self.check_expression(node),
        }
    }
}

/// Maps each imported function to the name of its import, without the module name.
fn create_import_name_table(program: Option<&Program>) -> Table<Expr> {
    let entry = |index| Some((Pattern::Index(index), Expr::text(program?.names().functions.import_name(index)?)));
    Table { entries: (0..).map_while(entry).collect() }
}

/// Finds the index of the one function or global called `name`, among the `count` items in `names`.
pub(super) fn resolve_member(name: &Ident, item_kind: &str, names: &NameTable, count: u32) -> SourceResult<u32> {
    let by_index = name.name.strip_prefix('#').and_then(|digits| digits.parse().ok());
    let is_match = |&index: &u32| {
        by_index == Some(index) || names.all_names(index).iter().any(|candidate| *candidate == name.name)
    };
    match (0..count).filter(is_match).take(2).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [first, second] => Err(name.span.error(
            format!("more than one {item_kind} is called `{}`", name.name),
            format!("pick one by its index: `program.\"#{first}\"` or `program.\"#{second}\"`"),
        )),
        _ => {
            let nearest: Vec<_> = find_nearest_names(&name.name, (0..count).flat_map(|index| names.all_names(index)));
            let hint = match nearest.is_empty() {
                true => "use its name in the name section, an export's name, or \"#INDEX\" in quotes".to_owned(),
                false => format_nearest_names(&nearest),
            };
            Err(name.span.error(format!("the module has no {item_kind} called `{}`", name.name), hint))
        }
    }
}
