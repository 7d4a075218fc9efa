//! Patterns over names: globs, combined by `||`, `&&` and `!`.
//!
//! An item may have several names. A glob matches the item if it matches any of them, and negation applies after that.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// The literal parts between the `*`s.
    Glob(Vec<String>),
    /// `#INDEX`
    Index(u32),
    Not(Box<Pattern>),
    All(Vec<Pattern>),
    Any(Vec<Pattern>),
}

impl Pattern {
    /// Parses one glob or `#INDEX`. A backslash escapes `*` and itself.
    pub fn glob(text: &str) -> Pattern {
        if let Some(index) = text.strip_prefix('#').and_then(|digits| digits.parse().ok()) {
            return Pattern::Index(index);
        }
        let (mut parts, mut part) = (Vec::new(), String::new());
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '*' => parts.push(std::mem::take(&mut part)),
                '\\' => part.push(chars.next_if(|next| ['*', '\\'].contains(next)).unwrap_or(c)),
                _ => part.push(c),
            }
        }
        parts.push(part);
        Pattern::Glob(parts)
    }

    /// Whether it is a lone `*`.
    pub fn is_everything(&self) -> bool {
        matches!(self, Pattern::Glob(parts) if parts.len() > 1 && parts.iter().all(String::is_empty))
    }

    /// Whether it matches an item that has `names`, and `index` if the item has one.
    pub fn matches(&self, names: &[impl AsRef<str>], index: Option<u32>) -> bool {
        self.evaluate(&|leaf| match leaf {
            Pattern::Glob(parts) => names.iter().any(|name| matches_glob(parts, name.as_ref())),
            _ => index.is_some_and(|index| *leaf == Pattern::Index(index)),
        })
    }

    /// Whether it matches `path`, or `path` without some of its leading directories.
    pub fn matches_path(&self, path: &str) -> bool {
        let suffixes = path.match_indices(['/', '\\']).map(|(offset, _)| &path[offset + 1..]);
        self.matches(&suffixes.chain([path]).collect::<Vec<_>>(), None)
    }

    /// Whether it matches the pseudo-function `name`. Only a lone `*` and the complete name do.
    pub fn matches_exactly(&self, name: &str) -> bool {
        self.evaluate(&|leaf| matches!(leaf, Pattern::Glob(parts) if *parts == [name]))
    }

    fn evaluate(&self, matches_leaf: &impl Fn(&Pattern) -> bool) -> bool {
        match self {
            Pattern::Not(inner) => !inner.evaluate(matches_leaf),
            Pattern::All(parts) => parts.iter().all(|part| part.evaluate(matches_leaf)),
            Pattern::Any(parts) => parts.iter().any(|part| part.evaluate(matches_leaf)),
            _ => self.is_everything() || matches_leaf(self),
        }
    }

    /// The size of its text.
    pub fn bytes(&self) -> usize {
        match self {
            Pattern::Glob(parts) => parts.iter().map(|part| part.len() + 1).sum(),
            Pattern::Index(_) => 1,
            Pattern::Not(inner) => inner.bytes(),
            Pattern::All(parts) | Pattern::Any(parts) => parts.iter().map(Pattern::bytes).sum(),
        }
    }

    /// The globs and indices that are not under a negation.
    pub fn names(&self) -> Vec<&Pattern> {
        match self {
            Pattern::Glob(_) | Pattern::Index(_) => vec![self],
            Pattern::All(parts) | Pattern::Any(parts) => parts.iter().flat_map(Pattern::names).collect(),
            Pattern::Not(_) => Vec::new(),
        }
    }
}

fn matches_glob(parts: &[String], name: &str) -> bool {
    let [first, middle @ .., last] = parts else { return parts[0] == name };
    let between = name.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    between
        .and_then(|rest| middle.iter().try_fold(rest, |rest, part| Some(rest.split_once(part.as_str())?.1)))
        .is_some()
}
