//! Typed access to TOML values. Each value keeps its span, so that every error points into the file.

use crate::aspect::ast::Number;
use crate::diagnostics::{Ident, SourceError, SourceResult, Span, Text, format_name_list, suggest};
use toml::Spanned;
use toml::de::DeValue;

/// A value in a TOML file, with its key. An item of an array has the key of the array.
#[derive(Clone)]
pub struct Entry<'t> {
    file: &'t str,
    pub key: Ident,
    pub value: &'t DeValue<'t>,
    pub span: Span,
}

/// The entries of a table that has no unknown key.
pub struct Fields<'t> {
    entries: Vec<Entry<'t>>,
    pub span: Span,
}

impl<'t> Entry<'t> {
    pub fn new(file: &'t str, key: Ident, value: &'t Spanned<DeValue<'t>>) -> Entry<'t> {
        Entry { file, key, value: value.get_ref(), span: value.span().into() }
    }

    /// In `example`, `KEY` stands for this entry's key.
    fn create_type_error(&self, expected_type: &str, example: &str) -> SourceError {
        let (key, found) = (&self.key.name, self.value.type_str());
        self.span.error(
            format!("`{key}` must be {expected_type}, not this {found}"),
            format!("write `{}`", example.replace("KEY", key)),
        )
    }

    pub fn read_text(&self) -> SourceResult<Text> {
        let string = self.value.as_str().ok_or_else(|| self.create_type_error("a string", "KEY = \"..\""))?;
        Ok(Text::from_toml(self.file, self.span, string))
    }

    /// Reads a string without its leading and trailing white space.
    pub fn read_word(&self) -> SourceResult<Ident> {
        self.read_text().map(|text| Ident { name: text.string.trim().to_owned(), span: self.span })
    }

    /// Reads a string that is one of the names in `choices`, and returns the value for that name.
    pub fn read_choice<T: Clone>(&self, choices: &[(&str, T)]) -> SourceResult<T> {
        let word = self.read_word()?;
        let found = choices.iter().find(|(name, _)| *name == word.name).map(|(_, value)| value.clone());
        let message = || format!("`{}` cannot be \"{}\"", self.key.name, word.name);
        found.ok_or_else(|| word.span.error(message(), suggest(&word.name, choices.iter().map(|(name, _)| name))))
    }

    pub fn read_bool(&self) -> SourceResult<bool> {
        self.value.as_bool().ok_or_else(|| self.create_type_error("a boolean", "KEY = false"))
    }

    pub fn read_number(&self) -> SourceResult<Number> {
        let number = match self.value {
            DeValue::Integer(integer) => {
                i128::from_str_radix(integer.as_str(), integer.radix()).ok().map(Number::Integer)
            }
            DeValue::Float(float) => float
                .as_str()
                .parse()
                .ok()
                .zip(float.as_str().parse().ok())
                .map(|(narrow, wide)| Number::Float(narrow, wide)),
            _ => return Err(self.create_type_error("a number", "KEY = 1")),
        };
        number.ok_or_else(|| self.span.error("this number is too large", "numbers fit in 64 bits"))
    }

    /// Reads the entries of a table, in file order.
    pub fn read_table(&self) -> SourceResult<Vec<Entry<'t>>> {
        let table = self.value.as_table().ok_or_else(|| self.create_type_error("a table", "[KEY]"))?;
        let to_ident =
            |key: &Spanned<toml::de::DeString>| Ident { name: key.get_ref().to_string(), span: key.span().into() };
        let mut entries: Vec<_> =
            table.iter().map(|(name, value)| Entry::new(self.file, to_ident(name), value)).collect();
        entries.sort_by_key(|entry| entry.key.span.start);
        Ok(entries)
    }

    /// Reads the items of an array.
    pub fn read_array(&self) -> SourceResult<Vec<Entry<'t>>> {
        let array = self.value.as_array().ok_or_else(|| self.create_type_error("an array of tables", "[[KEY]]"))?;
        Ok(array.iter().map(|item| Entry::new(self.file, self.key.clone(), item)).collect())
    }

    /// Reads the items of an array, or else this value as the only item.
    pub fn read_one_or_many(&self) -> SourceResult<Vec<Entry<'t>>> {
        if self.value.is_array() { self.read_array() } else { Ok(vec![self.clone()]) }
    }

    /// Reads a table whose keys must all be among `known`.
    pub fn read_fields(&self, known: &[&str]) -> SourceResult<Fields<'t>> {
        let entries = self.read_table()?;
        match entries.iter().map(|entry| &entry.key).find(|key| !known.contains(&key.name.as_str())) {
            Some(key) => Err(key.span.error(format!("unknown key `{}`", key.name), suggest(&key.name, known))),
            None => Ok(Fields { entries, span: self.span }),
        }
    }
}

impl<'t> Fields<'t> {
    pub fn get(&self, key: &str) -> Option<&Entry<'t>> {
        self.entries.iter().find(|entry| entry.key.name == key)
    }

    pub fn read_optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Entry<'t>) -> SourceResult<T>,
    ) -> SourceResult<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// If `key` is missing, the error's hint shows `example` as its value.
    pub fn get_required(&self, key: &str, example: &str) -> SourceResult<&Entry<'t>> {
        self.get(key).ok_or_else(|| self.span.error(format!("`{key}` is missing"), format!("add `{key} = {example}`")))
    }

    /// Finds the one entry whose key is among `choices`, and returns it with the value for that key.
    pub fn find_one_of<T: Copy>(&self, choices: &[(&str, T)]) -> SourceResult<(&Entry<'t>, T)> {
        let find_choice =
            |entry: &Entry| choices.iter().find(|(key, _)| *key == entry.key.name).map(|&(_, value)| value);
        let mut found = self.entries.iter().filter_map(|entry| Some((entry, find_choice(entry)?)));
        let keys = format_name_list(&choices.iter().map(|(key, _)| key).collect::<Vec<_>>());
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(self.span.error("the pointcut is missing", format!("add one of {keys}"))),
            (Some((first, _)), Some((second, _))) => Err(second.key.span.error(
                format!("`{}` cannot be combined with `{}`", second.key.name, first.key.name),
                format!("an entry has one of {keys}; start another entry for this one"),
            )),
        }
    }
}
