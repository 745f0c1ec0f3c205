#![no_main]

use hopt_ir::profile::Profile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(bytes);
    check(&sealed(bytes));
});

/// `bytes` with the right length and checksum, which mutation would hardly ever find.
fn sealed(bytes: &[u8]) -> Vec<u8> {
    let mut file = bytes[..bytes.len().saturating_sub(8)].to_vec();
    let length = file.len() as u64 + 8;
    if let Some(field) = file.get_mut(Profile::HEADER_BYTES - 8..Profile::HEADER_BYTES) {
        field.copy_from_slice(&length.to_le_bytes());
    }
    file.extend(u64::from(crc32fast::hash(&file)).to_le_bytes());
    file
}

fn check(bytes: &[u8]) {
    let Ok(profile) = Profile::from_bytes(bytes) else { return };
    assert_eq!(Profile::from_bytes(&profile.to_bytes()).as_ref(), Ok(&profile), "writing changes the profile");
    for function in &Profile::sum([profile.clone(), profile]).functions {
        assert_eq!(function.block_counts().len(), function.blocks.len());
        for histogram in function.loops.iter().filter_map(|each| each.histogram()) {
            assert!(histogram.refined().mean() >= 0.0);
        }
    }
}
