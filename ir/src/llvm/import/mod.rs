//! Reads LLVM text straight into a module, with no syntax tree in between.
//!
//! LLVM prints attribute groups and metadata after the code that refers to them. So one quick scan
//! notes where each of these, and each named type, is defined; the real pass then reads them when
//! they are first needed.

mod attributes;
mod body;
mod calls;
mod constants;
mod control;
mod expansions;
mod globals;
mod instructions;
mod intrinsics;
mod lexer;
mod memory;
mod metadata;
mod soft_float;
mod types;
mod wide_int;
mod x86;

use crate::text::saved;
use crate::{Diagnostic, Module, Name, SourcePosition, SymbolTable};
use attributes::CallAttrs;
use lexer::{Kind, Lexer, unescape_text};
use metadata::Metadata;
use rustc_hash::{FxHashMap, FxHashSet};
use types::Ty;

/// How deep types and constants may nest.
const MAX_NESTING: u32 = 256;
/// The most scalars in an aggregate that is used as a value.
const MAX_AGGREGATE_VALUES: u64 = 1024;
/// The widest integer that can be computed with.
const MAX_WIDE_BITS: u32 = 1024;
/// The most bytes of initialized data in a module, beyond the length of its text.
const MAX_DATA_BYTES: u64 = 1 << 28;
/// The largest type: the size of the address space.
const MAX_TYPE_BYTES: u64 = 1 << 62;

/// Reads the LLVM text that Clang 19 to 22 or `rustc --emit=llvm-ir` writes for x86-64 Linux.
///
/// The module that comes back has been verified. A construct that hopt cannot compile is reported
/// at its place in the source program if the text has debug locations, and otherwise in `file`.
pub fn import(source: &str, file: &str) -> std::result::Result<Module, Diagnostic> {
    saved::refuse_utf16(file, source.as_bytes())?;
    let source = saved::normalized(source);
    let mut reader = Reader::new(&source, file.into());
    reader.read_module().map_err(|error| reader.diagnose(error))?;
    crate::verify(&reader.module)?;
    Ok(reader.module)
}

type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that results stay small on the path that matters.
struct Error(Box<ErrorData>);

struct ErrorData {
    message: String,
    /// Without one, the error is at the start of the statement being read.
    offset: Option<usize>,
    /// Whether the text is valid, so that the fault lies in the program it was compiled from.
    is_unsupported: bool,
}

impl Error {
    fn malformed(message: impl Into<String>) -> Self {
        Self(Box::new(ErrorData { message: message.into(), offset: None, is_unsupported: false }))
    }

    fn unsupported(construct: impl std::fmt::Display) -> Self {
        let mut error = Self::malformed(format!("{construct} is not supported"));
        error.0.is_unsupported = true;
        error
    }

    fn at(mut self, offset: usize) -> Self {
        self.0.offset = Some(offset);
        self
    }
}

/// The state that lasts for a whole module.
struct Reader<'s> {
    source: &'s str,
    file: Name,
    lexer: Lexer<'s>,
    /// Where the definition or instruction being read starts.
    statement: usize,
    /// Where the function being read starts.
    function_start: Option<usize>,
    nesting: u32,
    module: Module,
    types: FxHashMap<&'s str, Lazy<Ty>>,
    attribute_groups: FxHashMap<&'s str, Lazy<CallAttrs>>,
    metadata: Metadata<'s>,
    names: FxHashMap<&'s str, Name>,
    /// For each function, the numbers that stand for the addresses of its blocks.
    block_numbers: FxHashMap<&'s str, FxHashMap<&'s str, u64>>,
    /// The library functions that intrinsics became.
    library_calls: SymbolTable,
    used: Vec<Name>,
    /// Tables of 32-bit distances that became tables of addresses.
    widened_tables: FxHashSet<Name>,
    data_bytes: u64,
}

/// A definition that is read when it is first needed.
#[derive(Clone)]
enum Lazy<T> {
    At(usize),
    Read(T),
}

impl<'s> Reader<'s> {
    fn new(source: &'s str, file: Name) -> Self {
        Self {
            source,
            file,
            lexer: Lexer::new(source, 0),
            statement: 0,
            function_start: None,
            nesting: 0,
            module: Module::default(),
            types: FxHashMap::default(),
            attribute_groups: FxHashMap::default(),
            metadata: Metadata::new(source),
            names: FxHashMap::default(),
            block_numbers: FxHashMap::default(),
            library_calls: SymbolTable::default(),
            used: Vec::new(),
            widened_tables: FxHashSet::default(),
            data_bytes: 0,
        }
    }

    fn read_module(&mut self) -> Result<()> {
        if self.source.starts_with("BC") {
            return Err(Error::malformed("this is LLVM bitcode, not text; `llvm-dis` converts it"));
        }
        self.index_definitions();
        while self.lexer.token.kind != Kind::End {
            self.statement = self.lexer.token.offset;
            self.top_level()?;
        }
        self.finish_symbols()
    }

    fn index_definitions(&mut self) {
        let mut offset = 0;
        for line in self.source.split_inclusive('\n') {
            let text = line.trim_ascii_start();
            let may_define = match text.as_bytes().first() {
                Some(b'%') => text.contains("type"),
                Some(b'!') => true,
                _ => text.starts_with("attributes"),
            };
            if may_define {
                self.index_definition(Lexer::new(&self.source[..offset + line.len()], offset));
            }
            offset += line.len();
        }
    }

    fn index_definition(&mut self, mut line: Lexer<'s>) {
        line.eat_word("attributes");
        let name = line.next();
        if !line.eat(b'=') {
            return;
        }
        match name.kind {
            Kind::Local if line.eat_word("type") => drop(self.types.insert(name.text, Lazy::At(line.token.offset))),
            Kind::Hash => drop(self.attribute_groups.insert(name.text, Lazy::At(line.token.offset))),
            Kind::Metadata => self.metadata.define(name.text, line.token.offset),
            _ => {}
        }
    }

    fn top_level(&mut self) -> Result<()> {
        match (self.lexer.token.kind, self.lexer.word()) {
            (Kind::Global, _) => self.global(),
            (_, "define") => self.function_definition(),
            (_, "declare") => self.function_declaration(),
            (_, "target") => self.target(),
            (_, "source_filename") => {
                self.lexer.next();
                self.module.source_file = Some(self.assigned_string()?.into());
                Ok(())
            }
            (_, "module") => self.module_assembly(),
            (Kind::Local, _) if self.types.contains_key(self.lexer.token.text) => self.skip_type_definition(),
            (Kind::Metadata | Kind::Punct(b'^'), _) | (_, "attributes" | "uselistorder" | "uselistorder_bb") => {
                self.lexer.skip_line();
                Ok(())
            }
            (_, comdat) if comdat.starts_with('$') => {
                self.lexer.skip_line();
                Ok(())
            }
            _ => Err(self.lexer.expected("a function, a variable or another top-level definition")),
        }
    }

    fn skip_type_definition(&mut self) -> Result<()> {
        self.lexer.next();
        self.lexer.expect(b'=')?;
        self.lexer.expect_word("type")?;
        self.lexer.skip_group()
    }

    fn module_assembly(&mut self) -> Result<()> {
        self.lexer.next();
        self.lexer.expect_word("asm")?;
        self.module.assembly += &unescape_text(self.lexer.require(Kind::String, "assembly text")?);
        self.module.assembly.push('\n');
        Ok(())
    }

    fn assigned_string(&mut self) -> Result<String> {
        self.lexer.expect(b'=')?;
        Ok(unescape_text(self.lexer.require(Kind::String, "a string")?))
    }

    fn target(&mut self) -> Result<()> {
        self.lexer.next();
        let is_triple = self.lexer.next().text == "triple";
        let value = self.assigned_string()?;
        let is_system_v = value.contains("linux") && !value.ends_with("x32") || value.contains("none");
        if is_triple && !(value.starts_with("x86_64") && is_system_v) {
            return Err(Error::malformed(format!("the target `{value}` is not supported, only x86-64 Linux is")));
        }
        Ok(())
    }

    /// Runs `read` one level deeper in a type or constant.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.lexer.error(format!("types and constants may nest at most {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    /// Runs `read` on the text at `offset`, and comes back.
    fn elsewhere<T>(&mut self, offset: usize, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let here = std::mem::replace(&mut self.lexer, Lexer::new(self.source, offset));
        let result = self.nested(read);
        self.lexer = here;
        result
    }

    /// The linker's name for a global. A leading `\01` only tells LLVM not to decorate it.
    fn symbol_name(&mut self, text: &'s str) -> Name {
        let decode = || unescape_text(text.strip_prefix("\\01").unwrap_or(text)).into();
        self.names.entry(text).or_insert_with(decode).clone()
    }

    fn diagnose(&mut self, error: Error) -> Diagnostic {
        let ErrorData { message, offset, is_unsupported } = *error.0;
        let offset = offset.unwrap_or(self.statement);
        let in_program = if is_unsupported { self.program_position(offset) } else { None };
        Diagnostic::new(message, Some(in_program.unwrap_or_else(|| self.text_position(offset))))
    }

    /// Where the statement at `offset` came from. The wrappers of `<immintrin.h>` have no lines, but their callers do.
    fn program_position(&mut self, mut offset: usize) -> Option<SourcePosition> {
        const MAX_WRAPPERS: usize = 8;
        let (source, mut function) = (self.source, self.function_start);
        let line_start = |offset| source[..offset].rfind('\n').map_or(0, |newline| newline + 1);
        for _ in 0..MAX_WRAPPERS {
            let mut places = [Some(offset), function].into_iter().flatten();
            if let Some(position) = places.find_map(|place| self.metadata.position_of_statement(place)) {
                return Some(position);
            }
            let (header, name) = (line_start(function?), source[function?..].split_once('@')?.1.split_once('(')?.0);
            let call = format!("@{name}(");
            let mut lines = source.match_indices(&call).map(|found| line_start(found.0)).take(MAX_WRAPPERS);
            offset = Lexer::new(source, lines.find(|&line| line != header)?).token.offset;
            function = source[..offset].rfind("\ndefine ").map(|newline| newline + 1);
        }
        None
    }

    fn text_position(&self, offset: usize) -> SourcePosition {
        let before = &self.source[..offset];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let (line, column) = (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1);
        SourcePosition { file: self.file.clone(), line: line as u32, column: column as u32 }
    }
}
