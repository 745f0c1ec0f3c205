//! From text to a tree, by recursive descent.

use crate::syntax::{Expr, Kernel, Operator, Statement, Word};
use hopt::ir::{Diagnostic, SourcePosition};

type Result<T> = std::result::Result<T, Diagnostic>;

/// The parser and the walks over the tree recurse, so the tree must not be deeper than the stack.
const MAX_DEPTH: usize = 100;
const KEYWORDS: [&str; 8] = ["kernel", "let", "for", "in", "if", "print", "max", "clamp"];
/// With how tightly each binds.
const INFIX: [(&str, Operator, u8); 4] =
    [("<", Operator::Less, 1), ("+", Operator::Add, 2), ("-", Operator::Subtract, 2), ("*", Operator::Multiply, 3)];

/// Reads one kernel. `file` names the text in errors, remarks and profiles.
pub fn parse(file: &str, text: &str) -> Result<Kernel> {
    let mut parser = Parser { words: split(file, text), next: 0, depth: 0 };
    parser.expect("kernel")?;
    let name = parser.name()?;
    parser.expect("(")?;
    let (count, mut arrays) = (parser.name()?, Vec::new());
    while parser.eat(",") {
        arrays.push(parser.name()?);
    }
    parser.expect(")")?;
    let kernel = Kernel { name, count, arrays, body: parser.block()? };
    if parser.peek().text.is_empty() { Ok(kernel) } else { parser.fail("the end of the text") }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The words of `text`, and an empty one for its end.
fn split(file: &str, text: &str) -> Vec<Word> {
    let mut words = Vec::new();
    let mut position = SourcePosition { file: file.into(), line: 0, column: 1 };
    for line in text.trim_start_matches('\u{feff}').split('\n') {
        (position.line, position.column) = (position.line + 1, 1);
        let mut rest = line;
        while let Some(first) = rest.chars().next().filter(|&c| c != '#') {
            let length = match first {
                _ if is_in_name(first) => rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()),
                _ if rest.starts_with("..") => 2,
                _ => first.len_utf8(),
            };
            let (word, after) = rest.split_at(length);
            if !first.is_whitespace() {
                words.push(Word { text: word.to_owned(), position: position.clone() });
            }
            position.column += word.chars().count() as u32;
            rest = after;
        }
    }
    words.push(Word { text: String::new(), position });
    words
}

struct Parser {
    words: Vec<Word>,
    next: usize,
    depth: usize,
}

impl Parser {
    fn peek(&self) -> &Word {
        &self.words[self.next]
    }

    fn fail<T>(&self, expected: &str) -> Result<T> {
        let Word { text, position } = self.peek();
        let found = if text.is_empty() { "the end of the text".to_owned() } else { format!("`{text}`") };
        Err(Diagnostic::new(format!("expected {expected}, found {found}"), Some(position.clone())))
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_there = self.peek().text == text;
        self.next += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.fail(&format!("`{text}`")) }
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { self.fail("something less deeply nested") } else { Ok(()) }
    }

    fn name(&mut self) -> Result<Word> {
        let word = self.peek().clone();
        if !word.text.starts_with(|c: char| is_in_name(c) && !c.is_ascii_digit()) || KEYWORDS.contains(&&*word.text) {
            return self.fail("a name");
        }
        self.next += 1;
        Ok(word)
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        self.descend()?;
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.eat("}") {
            statements.push(self.statement()?);
        }
        self.depth -= 1;
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Statement> {
        if self.eat("for") {
            let index = self.name()?;
            self.expect("in")?;
            return Ok(Statement::For(index, self.expr_before("..")?, self.expr(0)?, self.block()?));
        }
        if self.eat("if") {
            return Ok(Statement::If(self.expr(0)?, self.block()?));
        }
        if self.eat("print") {
            return Ok(Statement::Print(self.expr_before(";")?));
        }
        let (is_new, name) = (self.eat("let"), self.name()?);
        let subscript = if !is_new && self.eat("[") { Some(self.expr_before("]")?) } else { None };
        self.expect("=")?;
        let value = self.expr_before(";")?;
        Ok(match subscript {
            Some(subscript) => Statement::Store(name, subscript, value),
            None if is_new => Statement::Let(name, value),
            None => Statement::Assign(name, value),
        })
    }

    fn expr_before(&mut self, end: &str) -> Result<Expr> {
        let expr = self.expr(0)?;
        self.expect(end)?;
        Ok(expr)
    }

    /// An expression whose operators bind more tightly than `floor`.
    fn expr(&mut self, floor: u8) -> Result<Expr> {
        let outer = self.depth;
        self.descend()?;
        let mut left = self.operand()?;
        while let Some(&(_, operator, binding)) = INFIX.iter().find(|row| row.0 == self.peek().text && row.2 > floor) {
            self.descend()?;
            self.next += 1;
            left = Expr::Binary(operator, Box::new([left, self.expr(binding)?]));
        }
        self.depth = outer;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        if self.eat("(") {
            return self.expr_before(")");
        }
        if self.eat("max") {
            self.expect("(")?;
            return Ok(Expr::Binary(Operator::Max, Box::new([self.expr_before(",")?, self.expr_before(")")?])));
        }
        if self.eat("clamp") {
            self.expect("(")?;
            return Ok(Expr::Clamp(Box::new([self.expr_before(",")?, self.expr_before(",")?, self.expr_before(")")?])));
        }
        if let Ok(number) = self.peek().text.parse() {
            self.next += 1;
            return Ok(Expr::Number(number));
        }
        let name = self.name().or_else(|_| self.fail("a name or a number of 32 bits"))?;
        Ok(if self.eat("[") { Expr::Element(name, Box::new(self.expr_before("]")?)) } else { Expr::Name(name) })
    }
}
