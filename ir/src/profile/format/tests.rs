use super::*;
use crate::profile::{BlockProfile, CallProfile, EdgeProfile, LoopProfile, Sections, SiteProfile};
use proptest::prelude::*;

const VERSION_1: &[u8] = include_bytes!("version-1.hprof");
const VERSION_2: &[u8] = include_bytes!("version-2.hprof");

/// A function with one loop, called twice to run 3 and 20 iterations. Only the back edge has a counter.
fn sample(derived: bool) -> Profile {
    let block = |line, edges: &[(u32, u64, bool)]| BlockProfile {
        line,
        is_open: edges.is_empty(),
        edges: edges.iter().map(|&(target, count, is_derived)| EdgeProfile { target, count, is_derived }).collect(),
        ..BlockProfile::default()
    };
    let sections = Sections { linear: 4, exponential: 4, modulo: 2 };
    let trips = Trips::Counted(sections, vec![0, 0, 0, 1, 0, 0, 1, 0, 1, 1]);
    let function = FunctionProfile {
        name: "sum".into(),
        unit: "/src/sum.c".into(),
        is_local: true,
        file: "sum.c".into(),
        line: 200,
        entries: 2,
        blocks: vec![
            block(201, &[(1, 2, derived)]),
            block(202, &[(2, 23, derived), (3, 2, derived)]),
            block(203, &[(1, 23, false)]),
            block(204, &[]),
        ],
        loops: vec![LoopProfile { header: 1, line: 202, trips }],
        sites: vec![SiteProfile { kind: "stride".into(), block: 2, line: 203, counters: [2, 4, 2, 0, 0, 0, 0, 0, 0] }],
        ..FunctionProfile::default()
    };
    Profile { functions: vec![function], traces: Vec::new() }
}

/// The same with all that version 2 adds.
fn sample_with_paths(storage: PathStorage) -> Profile {
    let mut profile = sample(false);
    let function = &mut profile.functions[0];
    function.first_run = 3;
    function.paths = Some(PathProfile { counts: vec![(0, 2), (2, 21), (3, 2)], lost: 0, storage });
    let body = &mut function.blocks[2];
    (body.instructions, body.fingerprint, body.lines) = (5, 0xfeed, vec![203, 202]);
    body.calls = vec![CallProfile::new("step".into(), 203), CallProfile { site: Some(0), ..CallProfile::default() }];
    let again = Item::Word(function.trace_base() + 2);
    profile.traces.extend(Grammar::new(vec![vec![again, again], vec![Item::Rule(0), Item::Rule(0), again]]));
    profile
}

#[test]
fn version_2_stays_readable() {
    assert_eq!(Profile::from_bytes(VERSION_2), Ok(sample_with_paths(PathStorage::Listed)));
}

/// What programs write: a function for each storage of paths, with derived edges and each kind of loop.
fn sample_of_a_run(as_written: bool) -> Profile {
    let function = |(number, storage): (usize, PathStorage)| {
        let mut function =
            sample_with_paths(if as_written { storage } else { PathStorage::Listed }).functions.remove(0);
        function.name = format!("sum{number}").into();
        match storage {
            PathStorage::Listed => function.loops[0].trips = Trips::Known(7),
            PathStorage::Array => function.loops[0].trips = Trips::Uncounted,
            PathStorage::Table => function.blocks[0].edges[0].is_derived = as_written,
            PathStorage::ArrayForEdges => {}
        }
        function
    };
    Profile { functions: PATH_STORAGES.into_iter().enumerate().map(function).collect(), traces: Vec::new() }
}

#[test]
fn version_2_stays_readable_as_programs_write_it() {
    assert_eq!(Profile::from_bytes(include_bytes!("version-2-run.hprof")), Ok(sample_of_a_run(false)));
    assert_eq!(Profile::from_bytes(&sample_of_a_run(true).to_bytes()), Ok(sample_of_a_run(false)));
}

#[test]
fn a_later_version_is_named() {
    let mut bytes = VERSION_2.to_vec();
    bytes[MAGIC.len()] = 99;
    assert!(Profile::from_bytes(&bytes).unwrap_err().message.contains("of version 99, and this hopt reads 1 to"));
}

#[test]
fn paths_read_the_same_however_they_are_stored() {
    for storage in PATH_STORAGES {
        let read = Profile::from_bytes(&sample_with_paths(storage).to_bytes());
        assert_eq!(read, Ok(sample_with_paths(PathStorage::Listed)));
    }
}

#[test]
fn weights_scale_counts_and_leave_values() {
    let (once, mut scaled) = (sample_with_paths(PathStorage::Listed), sample_with_paths(PathStorage::Listed));
    scaled.scale(2.0);
    assert_eq!(scaled.functions, Profile::sum([once.clone(), once]).functions);
}

/// Gives edited bytes a true length and checksum, so that the reader looks further.
fn resealed(mut bytes: Vec<u8>) -> Vec<u8> {
    let length = bytes.len();
    bytes[16..24].copy_from_slice(&(length as u64).to_le_bytes());
    bytes.truncate(length - CHECKSUM_BYTES);
    seal(bytes)
}

#[test]
fn version_1_stays_readable() {
    assert_eq!(Profile::from_bytes(VERSION_1), Ok(sample(false)));
}

#[test]
fn derived_edges_are_recovered() {
    assert!(sample(true).to_bytes().len() < sample(false).to_bytes().len());
    for derived in [false, true] {
        assert_eq!(Profile::from_bytes(&sample(derived).to_bytes()), Ok(sample(false)));
    }
}

#[test]
fn a_cycle_of_derived_edges_is_refused() {
    let mut profile = sample(true);
    profile.functions[0].blocks[2].edges[0].is_derived = true;
    let error = Profile::from_bytes(&profile.to_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "at byte 40: the counters of \"sum\" do not determine its edges");
}

#[test]
fn unknown_sections_are_skipped() {
    let section = [*b"newthing", 3u64.to_le_bytes(), *b"abc\0\0\0\0\0"].concat();
    let bytes = [&VERSION_1[..HEADER_BYTES], &section, &VERSION_1[HEADER_BYTES..]].concat();
    assert_eq!(Profile::from_bytes(&resealed(bytes)), Ok(sample(false)));
}

#[test]
fn every_cut_and_every_flipped_bit_is_an_error() {
    for position in 0..VERSION_1.len() {
        let error = Profile::from_bytes(&VERSION_1[..position]).unwrap_err();
        assert!(error.offset == position && error.message.contains("cut off"), "{error}");
        for bit in 0..8 {
            let mut bytes = VERSION_1.to_vec();
            bytes[position] ^= 1 << bit;
            assert!(Profile::from_bytes(&bytes).is_err());
        }
    }
}

#[test]
fn only_the_same_code_adds_up() {
    let mut changed = sample(false);
    changed.functions[0].blocks[1].edges.reverse();
    let sum = Profile::sum([sample(false), changed.clone(), sample(false)]);
    assert_eq!(sum.functions[0].block_counts(), [4, 50, 46, 4]);
    assert_eq!(sum.functions[0].loops[0].histogram().unwrap().entries(), 4);
    assert_eq!(sum.functions[0].sites[0].counters[..3], [4, 4, 4]);
    assert_eq!(sum.functions[1..], changed.functions);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::profile::seeded() })]
    #[test]
    fn whatever_is_read_can_be_written(edits in prop::collection::vec((24..VERSION_2.len(), any::<u8>()), 1..4)) {
        let mut bytes = VERSION_2.to_vec();
        edits.into_iter().for_each(|(position, byte)| bytes[position] = byte);
        if let Ok(profile) = Profile::from_bytes(&resealed(bytes)) {
            prop_assert_eq!(Profile::from_bytes(&profile.to_bytes()), Ok(profile));
        }
    }
}
