//! `--emit=dot`, as Graphviz reads it.

use super::{sandbox, words};
use crate::sandbox::{HOPT, Sandbox};
use serde_json::Value;

/// The clusters and then the nodes, and the edges.
fn drawn(sandbox: &Sandbox, arguments: &str) -> [Vec<Value>; 2] {
    sandbox.run(HOPT, &words(&format!("{arguments} --emit=dot -o a.dot"))).success();
    let ran = sandbox.run("dot", &words("-Tjson a.dot"));
    assert_eq!(ran.stderr, "");
    let graph: Value = serde_json::from_str(&ran.success()).unwrap();
    ["objects", "edges"].map(|key| graph[key].as_array().cloned().unwrap_or_default())
}

/// The lines that are drawn on `object`.
fn lines(object: &Value) -> Vec<&str> {
    object["_ldraw_"].as_array().into_iter().flatten().filter_map(|stroke| stroke["text"].as_str()).collect()
}

#[test]
fn loops_have_their_histograms_and_blocks_their_counts() {
    let [objects, edges] = drawn(&sandbox(), "a.hir --passes=instr --train=");
    let cluster = objects.iter().find(|it| it["name"] == "cluster0loop0").unwrap();
    let bar = "▆".repeat(24);
    assert!(lines(cluster)[0].ends_with("at a.hir:3:3"), "{:?}", lines(cluster));
    assert_eq!(lines(cluster)[1..], ["entries: 10, mean count: 2", &format!("1 {bar} 5"), &format!("3 {bar} 5")]);
    let members = cluster["nodes"].as_array().unwrap().iter().map(|node| &objects[node.as_u64().unwrap() as usize]);
    let counts: Vec<&str> = members.map(|node| lines(node)[0].split_once("// ").unwrap().1).collect();
    assert_eq!(counts, ["3 for each call, 30 in all", "2 for each call, 20 in all"]);
    assert!(edges.iter().any(|edge| lines(edge) == [" true: 67% (20)"]));
    assert_eq!(edges.iter().filter(|edge| edge["style"] == "dashed").count(), 2);
}

#[test]
fn clusters_nest_as_loops_do() {
    let nest = "for %i = 0 to %n {\nfor %j = 0 to %n {\n}\nfor %k = 0 to %n {\n}\n}\nfor %l = 0 to %n {\n}";
    let [objects, _] = drawn(&Sandbox::with("a.hir", format!("func @f(%n: i64) {{\n{nest}\nreturn\n}}")), "a.hir");
    let inner: Vec<usize> = objects[..5].iter().map(|it| it["subgraphs"].as_array().map_or(0, Vec::len)).collect();
    assert_eq!(inner, [2, 2, 0, 0, 0]);
    assert_eq!(lines(&objects[0]), ["@f", "estimated frequencies"]);
}

#[test]
fn odd_names_and_long_blocks_stay_text() {
    let body: String = (0..1000).map(|number| format!("  %value{number} = add %x, {number}\n")).collect();
    let text = format!("func @\"a\\\"]; &lt;\\\\N\"(%x: i32) {{\n{body}  return\n}}\n");
    let [objects, _] = drawn(&Sandbox::with("a.hir", text), "a.hir");
    assert_eq!(lines(&objects[0])[0], "@a\"]; &lt;\\N");
    assert_eq!(lines(&objects[1])[1..=1000], body.lines().collect::<Vec<_>>());
}
