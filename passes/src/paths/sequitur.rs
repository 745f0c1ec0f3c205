//! Nevill-Manning and Witten's SEQUITUR, which compresses a sequence into a grammar one word at a time.
//!
//! It keeps two invariants: no two adjacent symbols occur twice without overlapping, and every rule is used twice.

use hopt_ir::profile::{Grammar, Item};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::hash_map::Entry;

/// The position of a node. A rule is known by that of its head.
type Place = u32;

/// The head of the rule for the whole sequence.
const START: Place = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Symbol {
    /// By its position among the words.
    Word(u32),
    Rule(Place),
}

#[derive(Clone, Copy, Debug)]
enum Content {
    Symbol(Symbol),
    /// Closes the ring of a rule's symbols.
    Head {
        uses: u32,
    },
    Free,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    content: Content,
    previous: Place,
    next: Place,
}

/// A grammar that grows as words arrive, in about constant time for each.
#[derive(Clone, Debug)]
pub struct Sequitur {
    nodes: Vec<Node>,
    free: Vec<Place>,
    words: IndexSet<u64, FxBuildHasher>,
    /// Where each pair of adjacent symbols starts.
    pairs: FxHashMap<[Symbol; 2], Place>,
    /// Where pairs start that are new, and may be repetitions.
    unchecked: Vec<Place>,
}

impl Default for Sequitur {
    fn default() -> Self {
        let nodes = vec![Node { content: Content::Head { uses: 0 }, previous: START, next: START }];
        Self { nodes, free: Vec::new(), words: IndexSet::default(), pairs: FxHashMap::default(), unchecked: Vec::new() }
    }
}

impl Sequitur {
    /// Appends `word` to the sequence.
    pub fn push(&mut self, word: u64) {
        let (last, word) = (self.previous(START), self.words.insert_full(word).0 as u32);
        self.insert_after(last, Symbol::Word(word));
        self.unchecked.push(last);
        while let Some(place) = self.unchecked.pop() {
            self.check(place);
        }
    }

    /// The grammar of the sequence so far.
    pub fn grammar(&self) -> Grammar {
        let (mut rules, mut items) = (Vec::new(), FxHashMap::<Place, Item>::default());
        let mut open = vec![(START, self.next(START), Vec::new())];
        while let Some((head, place, body)) = open.last_mut() {
            let item = match self.symbol(*place) {
                Some(Symbol::Word(word)) => Item::Word(self.words[word as usize]),
                Some(Symbol::Rule(rule)) if items.contains_key(&rule) => items[&rule],
                Some(Symbol::Rule(rule)) => {
                    open.push((rule, self.next(rule), Vec::new()));
                    continue;
                }
                None => {
                    if let ([only], false) = (&body[..], *head == START) {
                        items.insert(*head, *only);
                    } else {
                        items.insert(*head, Item::Rule(rules.len() as u32));
                        rules.push(std::mem::take(body));
                    }
                    open.pop();
                    continue;
                }
            };
            body.push(item);
            *place = self.next(*place);
        }
        Grammar::new(rules).expect("each rule comes after those that it uses")
    }

    fn check(&mut self, place: Place) {
        let Some(pair) = self.pair(place) else { return };
        let other = match self.pairs.entry(pair) {
            Entry::Vacant(vacant) => {
                vacant.insert(place);
                return;
            }
            Entry::Occupied(known) => *known.get(),
        };
        if [self.previous(place), place, self.next(place)].contains(&other) {
            return;
        }
        let rule = self.rule_of_pair(other).or_else(|| self.rule_of_pair(place)).unwrap_or_else(|| {
            let head = self.allocate(Content::Head { uses: 0 });
            self.link(head, head);
            pair.into_iter().rev().for_each(|symbol| self.insert_after(head, symbol));
            head
        });
        for occurrence in [other, place] {
            if self.previous(occurrence) != rule {
                self.substitute(occurrence, rule);
            }
        }
        self.pairs.insert(pair, self.next(rule));
        for place in [self.next(rule), self.previous(rule)] {
            self.inline_if_only_use(place);
        }
    }

    /// The rule that consists of just the pair at `place`.
    fn rule_of_pair(&self, place: Place) -> Option<Place> {
        Some(self.previous(place))
            .filter(|&head| head != START && self.symbol(head).is_none() && self.next(self.next(place)) == head)
    }

    fn substitute(&mut self, place: Place, rule: Place) {
        let before = self.previous(place);
        self.remove(self.next(place));
        self.remove(place);
        self.insert_after(before, Symbol::Rule(rule));
        self.unchecked.extend([self.next(before), before]);
    }

    fn inline_if_only_use(&mut self, place: Place) {
        let Some(Symbol::Rule(rule)) = self.symbol(place) else { return };
        if let Content::Head { uses: 1 } = self.nodes[rule as usize].content {
            let (before, after, last) = (self.previous(place), self.next(place), self.previous(rule));
            self.remove(place);
            self.link(before, self.next(rule));
            self.link(last, after);
            self.release(rule);
            self.unchecked.extend([last, before]);
        }
    }

    fn insert_after(&mut self, before: Place, symbol: Symbol) {
        let place = self.allocate(Content::Symbol(symbol));
        self.link(place, self.next(before));
        self.link(before, place);
        self.count_use(symbol, 1);
    }

    /// The pair that this forms is not entered, so the caller puts something between its symbols.
    fn remove(&mut self, place: Place) {
        let Node { content, previous, next } = self.nodes[place as usize];
        self.forget_pair(previous);
        self.forget_pair(place);
        self.link(previous, next);
        self.release(place);
        if let Content::Symbol(symbol) = content {
            self.count_use(symbol, -1);
        }
    }

    fn forget_pair(&mut self, place: Place) {
        let Some(pair) = self.pair(place) else { return };
        if let Entry::Occupied(known) = self.pairs.entry(pair)
            && *known.get() == place
        {
            known.remove();
            // In a run of three, the pair that overlapped this one takes its place.
            if pair[0] == pair[1] {
                self.unchecked.extend([self.previous(place), self.next(place)]);
            }
        }
    }

    fn count_use(&mut self, symbol: Symbol, change: i32) {
        if let Symbol::Rule(rule) = symbol
            && let Content::Head { uses } = &mut self.nodes[rule as usize].content
        {
            *uses = uses.wrapping_add_signed(change);
        }
    }

    fn allocate(&mut self, content: Content) -> Place {
        let place = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node { content, previous: START, next: START });
            Place::try_from(self.nodes.len() - 1).expect("memory runs out before 2^32 symbols")
        });
        self.nodes[place as usize].content = content;
        place
    }

    fn release(&mut self, place: Place) {
        self.nodes[place as usize].content = Content::Free;
        self.free.push(place);
    }

    fn link(&mut self, first: Place, second: Place) {
        self.nodes[first as usize].next = second;
        self.nodes[second as usize].previous = first;
    }

    fn pair(&self, place: Place) -> Option<[Symbol; 2]> {
        Some([self.symbol(place)?, self.symbol(self.next(place))?])
    }

    fn symbol(&self, place: Place) -> Option<Symbol> {
        if let Content::Symbol(symbol) = self.nodes[place as usize].content { Some(symbol) } else { None }
    }

    fn next(&self, place: Place) -> Place {
        self.nodes[place as usize].next
    }

    fn previous(&self, place: Place) -> Place {
        self.nodes[place as usize].previous
    }
}
