//! Lowers a `switch` to a tree, balanced by weight, of comparisons, bit tests and jump tables.

use hopt_ir::{Attr, Block, Builder, Function, IntPredicate, Op, Opcode, Type, Value, sign_extend};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// The fewest ranges that are worth a table.
const MIN_TABLE_RANGES: usize = 4;
/// The most clusters that are tested one after the other.
const MAX_CHAIN: usize = 3;
/// A case with this share of the profile is tested before all others.
const DOMINANT: f64 = 0.6;

/// Consecutive values that go to one block.
#[derive(Clone, Copy)]
struct Range {
    low: i64,
    high: i64,
    target: Block,
    weight: u64,
}

/// Ranges in order, which one test tells apart.
#[derive(Clone, Copy)]
struct Cluster<'a> {
    ranges: &'a [Range],
    /// Whether to test a mask for each target rather than jump through a table.
    by_bits: bool,
    weight: u64,
}

fn total(weights: impl Iterator<Item = u64>) -> u64 {
    weights.fold(0, u64::saturating_add)
}

/// One less than the number of values from the first of `ranges` to the last.
fn span(ranges: &[Range]) -> u64 {
    ranges[ranges.len() - 1].high.abs_diff(ranges[0].low)
}

pub(super) fn lower(func: &mut Function, op: Op, prefers_size: bool) {
    let Attr::Cases(cases) = func.attr(op).clone() else { return };
    let value = func.operand(op, 0);
    let bits = func.ty(value).bits();
    let edges: Vec<_> = func.edges_of(op).collect();
    let measured: Option<Vec<u64>> = edges.iter().map(|&edge| func.weight(edge)).collect();
    let measured = measured.filter(|weights| weights.iter().any(|&weight| weight > 0));
    let has_profile = measured.is_some();
    let weights = measured.unwrap_or_else(|| edges.iter().map(|&edge| guess_weight(func, func.target(edge))).collect());
    let default_is_reached =
        func.first_op(func.target(edges[0])).is_some_and(|op| func.opcode(op) != Opcode::Unreachable);

    // Edges that carry values to phis go through a block, so that tests can name a target without them.
    let (block, loc) = (func.block_of(op), func.loc(op));
    let mut carriers = FxHashMap::default();
    let mut targets = Vec::with_capacity(edges.len());
    for &edge in &edges {
        let (target, args) = (func.target(edge), func.edge_args(edge));
        let carrier = || forwarder(func, target, &args);
        targets.push(if args.is_empty() {
            target
        } else {
            *carriers.entry((target, args.clone())).or_insert_with(carrier)
        });
    }
    func.erase_op(op);

    let mut ranges: Vec<Range> = (cases.iter().zip(&targets[1..]).zip(&weights[1..]))
        .map(|((&case, &target), &weight)| {
            let low = sign_extend(case, bits) as i64;
            Range { low, high: low, target, weight }
        })
        .collect();
    ranges.sort_unstable_by_key(|range| range.low);
    ranges.dedup_by(|next, range| {
        let continues = next.target == range.target && next.low == range.high + 1;
        if continues {
            (range.high, range.weight) = (next.high, range.weight.saturating_add(next.weight));
        }
        continues
    });
    let b = Builder::at_end(func, block).located(loc);
    let mut tree = Tree { b, value, default: targets[0], default_is_reached };
    let all = total(weights.iter().copied());
    if has_profile
        && ranges.len() > MAX_CHAIN
        && let Some(hot) = ranges.iter_mut().find(|range| range.weight as f64 > DOMINANT * all as f64)
    {
        let rest = tree.b.new_block();
        tree.test_range(*hot, rest, all - hot.weight);
        tree.b.switch_to(rest);
        hot.weight = 0;
    }
    tree.build(&clusters(&ranges, if prefers_size { 4 } else { 10 }), if default_is_reached { weights[0] } else { 0 });
}

fn guess_weight(func: &Function, target: Block) -> u64 {
    let stops = func.last_op(target).is_some_and(|op| matches!(func.opcode(op), Opcode::Unreachable | Opcode::Trap));
    if stops { 1 } else { 1 << 16 }
}

fn forwarder(func: &mut Function, target: Block, args: &[Value]) -> Block {
    let block = func.insert_block_before(target);
    Builder::at_end(func, block).jump(target, args);
    block
}

/// Groups `ranges` from left to right. A table has at most `sparseness` entries for each range, and a few more.
fn clusters(mut ranges: &[Range], sparseness: u64) -> Vec<Cluster<'_>> {
    let mut clusters = Vec::new();
    while !ranges.is_empty() {
        let dense = (2..=ranges.len()).take_while(|&n| span(&ranges[..n]) < (n as u64 + 3) * sparseness);
        let in_table = dense.last().filter(|&n| n >= MIN_TABLE_RANGES).unwrap_or(1);
        let narrow = (2..=ranges.len()).take_while(|&n| span(&ranges[..n]) < 64 && count_targets(&ranges[..n]) <= 3);
        let in_masks = narrow.last().filter(|&n| n > 2 * count_targets(&ranges[..n])).unwrap_or(1);
        let (taken, rest) = ranges.split_at(in_table.max(in_masks));
        let weight = total(taken.iter().map(|range| range.weight));
        clusters.push(Cluster { ranges: taken, by_bits: in_masks >= in_table, weight });
        ranges = rest;
    }
    clusters
}

fn count_targets(ranges: &[Range]) -> usize {
    (0..ranges.len()).filter(|&n| ranges[..n].iter().all(|earlier| earlier.target != ranges[n].target)).count()
}

struct Tree<'f> {
    b: Builder<'f>,
    value: Value,
    default: Block,
    default_is_reached: bool,
}

impl Tree<'_> {
    fn branch(&mut self, condition: Value, targets: [(Block, u64); 2]) {
        let edges = self.b.branch(condition, targets[0].0, targets[1].0);
        for (edge, (_, weight)) in edges.into_iter().zip(targets) {
            self.b.func.set_weight(edge, Some(weight));
        }
    }

    fn build(&mut self, clusters: &[Cluster], default_weight: u64) {
        let mut work = vec![(self.b.block(), clusters, default_weight)];
        while let Some((block, clusters, default_weight)) = work.pop() {
            self.b.switch_to(block);
            if clusters.len() <= MAX_CHAIN {
                self.chain(clusters, default_weight);
                continue;
            }
            // Every cluster counts for something, which keeps the tree shallow where the profile saw nothing.
            let floor = total(clusters.iter().map(|cluster| cluster.weight)) as f64 / clusters.len() as f64 / 8.0 + 1.0;
            let mass = |cluster: &Cluster| cluster.weight as f64 + floor;
            let mut left = clusters.iter().map(mass).sum::<f64>() / 2.0;
            let below = clusters.iter().take_while(|cluster| {
                left -= mass(cluster);
                left + mass(cluster) / 2.0 > 0.0
            });
            let (low, high) = clusters.split_at(below.count().clamp(1, clusters.len() - 1));
            let is_low = self.b.icmp_int(IntPredicate::Slt, self.value, high[0].ranges[0].low);
            let halves = [low, high].map(|half| {
                let block = self.b.new_block();
                work.push((block, half, default_weight / 2));
                (block, total(half.iter().map(|cluster| cluster.weight)).saturating_add(default_weight / 2))
            });
            self.branch(is_low, halves);
        }
    }

    /// Tests for each cluster in turn, the likeliest first.
    fn chain(&mut self, clusters: &[Cluster], default_weight: u64) {
        let mut clusters = clusters.to_vec();
        clusters.sort_by_key(|cluster| cluster.weight);
        while let Some(cluster) = clusters.pop() {
            let miss_weight = total(clusters.iter().map(|cluster| cluster.weight)).saturating_add(default_weight);
            let miss = (self.default_is_reached || !clusters.is_empty()).then(|| (self.b.new_block(), miss_weight));
            match (cluster.ranges, miss) {
                (&[range], Some((miss, weight))) => self.test_range(range, miss, weight),
                (&[range], None) => _ = self.b.jump(range.target, &[]),
                _ => self.dispatch(cluster, miss),
            }
            let Some((miss, _)) = miss else { return };
            self.b.switch_to(miss);
        }
        self.b.jump(self.default, &[]);
    }

    fn offset_from(&mut self, low: i64) -> Value {
        if low == 0 { self.value } else { self.b.binary_int(Opcode::Sub, self.value, low) }
    }

    fn test_range(&mut self, range: Range, miss: Block, miss_weight: u64) {
        let hit = if range.low == range.high {
            self.b.icmp_int(IntPredicate::Eq, self.value, range.low)
        } else {
            let offset = self.offset_from(range.low);
            self.b.icmp_int(IntPredicate::Ule, offset, range.high.wrapping_sub(range.low))
        };
        self.branch(hit, [(range.target, range.weight), (miss, miss_weight)]);
    }

    fn dispatch(&mut self, cluster: Cluster, miss: Option<(Block, u64)>) {
        let (first, last) = (cluster.ranges[0].low, cluster.ranges[cluster.ranges.len() - 1].high);
        // A few unused entries save the subtraction.
        let starts_at_zero = if cluster.by_bits { first >= 0 && last < 64 } else { (0..4).contains(&first) };
        let low = if starts_at_zero { 0 } else { first };
        let offset = self.offset_from(low);
        if let Some(miss) = miss {
            let inside = self.b.new_block();
            let hit = self.b.icmp_int(IntPredicate::Ule, offset, last - low);
            self.branch(hit, [(inside, cluster.weight.saturating_add(miss.1 / 2)), (miss.0, miss.1 - miss.1 / 2)]);
            self.b.switch_to(inside);
        }
        // Another cluster may lie between `low` and `first`, so a hole leads on to the next test.
        let hole = miss.map_or((self.default, 0), |(block, weight)| (block, weight / 2));
        let index = self.b.resize(offset, Type::I64, false);
        if cluster.by_bits { self.test_bits(cluster, index, low, hole) } else { self.table(cluster, index, low, hole) }
    }

    fn test_bits(&mut self, cluster: Cluster, index: Value, low: i64, hole: (Block, u64)) {
        let mut masks: IndexMap<Block, (u64, u64), FxBuildHasher> = IndexMap::default();
        for range in cluster.ranges {
            let (mask, weight) = masks.entry(range.target).or_default();
            *mask |= (range.low..=range.high).fold(0, |bits, case| bits | 1 << (case - low));
            *weight = weight.saturating_add(range.weight);
        }
        masks.sort_by(|_, a, _, b| a.1.cmp(&b.1));
        while let Some((target, (mask, weight))) = masks.pop() {
            let mask = self.b.int(Type::I64, mask as i64);
            let shifted = self.b.binary(Opcode::LShr, mask, index);
            let bit = self.b.binary_int(Opcode::And, shifted, 1);
            let hit = self.b.icmp_int(IntPredicate::Ne, bit, 0);
            let next = self.b.new_block();
            self.branch(
                hit,
                [(target, weight), (next, total(masks.values().map(|mask| mask.1)).saturating_add(hole.1))],
            );
            self.b.switch_to(next);
        }
        self.b.jump(hole.0, &[]);
    }

    /// Emits a `switch` whose case `n` is `n`, and whose targets have no other predecessor.
    fn table(&mut self, cluster: Cluster, index: Value, low: i64, hole: (Block, u64)) {
        let mut own = FxHashMap::default();
        let (mut cases, mut weights) = (Vec::new(), vec![0]);
        let mut hole_weight = hole.1;
        for range in cluster.ranges {
            for offset in cases.len() as i64..=range.high - low {
                let (target, weight) = match (low + offset).cmp(&range.low) {
                    std::cmp::Ordering::Less => (hole.0, std::mem::take(&mut hole_weight)),
                    std::cmp::Ordering::Equal => (range.target, range.weight),
                    std::cmp::Ordering::Greater => (range.target, 0),
                };
                cases.push((offset as u128, *own.entry(target).or_insert_with(|| forwarder(self.b.func, target, &[]))));
                weights.push(weight);
            }
        }
        let switch = self.b.switch(index, cases[0].1, &cases);
        for (edge, weight) in self.b.func.edges_of(switch).zip(weights) {
            self.b.func.set_weight(edge, Some(weight));
        }
    }
}
