//! Which definition each name refers to, by the parser's rules: a symbol is seen in the whole module, a value in its
//! region and those inside it, and a block in its region alone.

use super::statements::{Role, Statement};
use super::tokens::{Kind, Token};
use hopt_ir::MAX_REGION_DEPTH;
use hopt_ir::text::editing;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// A region, or the module.
type Scope = usize;
const MODULE: Scope = 0;

/// For each token that is a name, the token that defines it. An entry block without a label is defined by its `{`.
pub(super) fn resolve(text: &str, tokens: &[Token], statements: &[Statement]) -> Vec<Option<usize>> {
    let mut resolver =
        Resolver { text, tokens, parents: vec![MODULE], defined: FxHashMap::default(), mentions: Vec::new() };
    // `upcoming` is the region that the last statement leads up to, which already has its arguments.
    let (mut open, mut upcoming) = (Vec::new(), None);
    let mut entries = Vec::new();
    for (number, statement) in statements.iter().enumerate() {
        open.truncate(statement.depth);
        let scope = open.last().copied().unwrap_or(MODULE);
        if statement.role == Role::Open {
            let region = upcoming.take().unwrap_or_else(|| resolver.new_scope(scope));
            open.push(region);
            if scope == MODULE && statements.get(number + 1).is_none_or(|first| first.role != Role::Label) {
                entries.push((region, statement.head));
            }
        } else {
            upcoming = resolver.read(statement, scope);
        }
    }
    for (body, brace) in entries {
        resolver.defined.entry((body, '^', "entry".into())).or_insert(brace);
    }
    let mut definitions = vec![None; tokens.len()];
    for &(token, scope) in &resolver.mentions {
        definitions[token] = resolver.look_up(token, scope);
    }
    definitions
}

/// The sigil and the name of a token, without quotes and escapes.
pub(super) fn name_of<'t>(text: &'t str, token: &Token) -> Option<(char, Cow<'t, str>)> {
    let Kind::Name(sigil) = token.kind else { return None };
    Some((sigil, editing::name(&text[token.span.start + 1..token.span.end])?))
}

struct Resolver<'t> {
    text: &'t str,
    tokens: &'t [Token],
    parents: Vec<Scope>,
    defined: FxHashMap<(Scope, char, Cow<'t, str>), usize>,
    /// Every name, with the scope in which to start looking for it.
    mentions: Vec<(usize, Scope)>,
}

impl Resolver<'_> {
    fn new_scope(&mut self, parent: Scope) -> Scope {
        self.parents.push(parent);
        self.parents.len() - 1
    }

    /// Notes the names in `statement`, and returns the region that it has given arguments to.
    fn read(&mut self, statement: &Statement, scope: Scope) -> Option<Scope> {
        let &Statement { role, head, .. } = statement;
        let keyword = &self.text[self.tokens[head].span.clone()];
        let inner = matches!(keyword, "func" | "do" | "for" | "while").then(|| self.new_scope(scope));
        for index in statement.tokens.clone() {
            let Some((sigil, name)) = name_of(self.text, &self.tokens[index]) else { continue };
            let is_bound = self.tokens.get(index + 1).is_some_and(|next| next.kind == Kind::Punct('='));
            let home = match (sigil, role) {
                ('@', Role::Declaration) if index == head + 1 => Some(MODULE),
                ('^', Role::Label) if index == head => Some(scope),
                ('%', _) if index < head => Some(scope),
                ('%', _) if is_bound || matches!(keyword, "func" | "do") => inner,
                _ => None,
            };
            if let Some(home) = home {
                self.defined.entry((home, sigil, name)).or_insert(index);
            }
            self.mentions.push((index, if sigil == '@' { MODULE } else { home.unwrap_or(scope) }));
        }
        inner
    }

    fn look_up(&self, token: usize, scope: Scope) -> Option<usize> {
        let (sigil, name) = name_of(self.text, &self.tokens[token])?;
        let outer = |&scope: &Scope| Some(self.parents[scope]).filter(|&parent| sigil == '%' && parent != MODULE);
        let mut scopes = std::iter::successors(Some(scope), outer).take(MAX_REGION_DEPTH + 1);
        scopes.find_map(|scope| self.defined.get(&(scope, sigil, name.clone())).copied())
    }
}
