//! Value profiles of native programs, and what the optimizer makes of them.

use super::{HCC, programs};
use crate::sandbox::Sandbox;
use hopt_ir::profile::{Profile, ValueProfile};

const STATUS: i32 = 22;

fn trained_twice() -> (Sandbox, Profile) {
    let sandbox = programs();
    sandbox.tool(HCC, "-O2 -fprofile-generate=counts -o program callbacks.c callees.c").success();
    (0..2).for_each(|_| assert_eq!(sandbox.tool("./program", "").messages(STATUS), ""));
    let profile = hopt::profile::load(&sandbox.path("counts")).unwrap();
    (sandbox, profile)
}

#[test]
fn targets_and_first_calls_add_up_across_runs_and_files() {
    let (_, profile) = trained_twice();
    let function = |name| profile.functions.iter().find(|function| function.name.as_str() == name).unwrap();
    let sites = function("apply").sites.iter();
    let sites: Vec<_> =
        sites.map(|site| (site.kind.as_str(), ValueProfile::from_counters(&site.counters).common)).collect();
    let targets = vec![(function("twice").key() as i64, 1200), (function("elsewhere").key() as i64, 600)];
    assert_eq!(sites, [("target", targets), ("divisor", vec![(7, 1800)])]);
    assert_eq!(["main", "hidden", "apply", "elsewhere", "twice"].map(|name| function(name).first_run), [1, 2, 3, 4, 5]);
}

#[test]
fn promoted_calls_are_inlined_and_need_not_exist() {
    let (sandbox, _) = trained_twice();
    let remarks = sandbox.tool(HCC, "-O2 -fprofile-use=counts -fopt-info -c callbacks.c").messages(0);
    for remark in ["`call` for @twice (67%)", "`call` for @elsewhere (100%)", "`sdiv` for 7", "inlined @twice"] {
        assert!(remarks.contains(remark), "{remark} is not in {remarks}");
    }
    sandbox.write("renamed.c", sandbox.read("callees.c").replace("elsewhere", "renamed"));
    for callees in ["callees.c", "renamed.c"] {
        sandbox.tool(HCC, &format!("-o program callbacks.o {callees}")).success();
        assert_eq!(sandbox.tool("./program", "").messages(STATUS), "");
    }
}
