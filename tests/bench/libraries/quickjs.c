/* QuickJS: calls, objects, arrays, strings, regular expressions and the collector. */
#include "bench.h"
#include "quickjs.h"

static const char script[] =
    "(rounds) => {\n"
    "  const fib = (n) => n < 2 ? n : fib(n - 1) + fib(n - 2);\n"
    "  const tree = (d) => d ? {left: tree(d - 1), right: tree(d - 1)} : null;\n"
    "  let total = 0;\n"
    "  for (let round = 1; round <= rounds; round++) {\n"
    "    const words = [], seen = new Map();\n"
    "    for (let i = 0, x = round; i < 2000; i++) words.push('w' + (x = (x * 75 + 74) % 65537) % 997);\n"
    "    for (const w of words.sort().join(' ').match(/[a-z]\\d+/g)) seen.set(w, (seen.get(w) | 0) + 1);\n"
    "    let area = 0;\n"
    "    for (let i = 1; i < 20000; i++) area += Math.sqrt(i) / 2;\n"
    "    total += fib(21) + JSON.stringify(tree(9)).length + seen.size + Math.floor(area);\n"
    "  }\n"
    "  return total;\n"
    "}";

int main(int argc, char **argv) {
  JSContext *context = JS_NewContext(JS_NewRuntime());
  JSValue run = JS_Eval(context, script, sizeof script - 1, "script", JS_EVAL_TYPE_GLOBAL);
  JSValue rounds = JS_NewInt32(context, start(argc, argv, 100)), result = JS_Call(context, run, JS_UNDEFINED, 1, &rounds);
  int64_t total;
  if (JS_IsException(result) || JS_ToInt64(context, &total, result)) return 1;
  check(total);
  return finish();
}
