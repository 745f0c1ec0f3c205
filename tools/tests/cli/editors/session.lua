-- Edits the file that mod.rs wrote, through Neovim's own client and commands. A failed check exits with status 1.

local PATIENCE_MS = 120000

local function wait_for(what, condition)
  assert(vim.wait(PATIENCE_MS, condition, 10), "gave up waiting for " .. what)
end

local function same(found, expected)
  assert(vim.deep_equal(found, expected), vim.inspect(found) .. " is not " .. vim.inspect(expected))
end

local function go_to(text)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. text) > 0, text .. " is missing")
end

local function ask(method, params)
  local answers, problem = vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, PATIENCE_MS)
  local _, answer = next(assert(answers, problem))
  return assert(answer.result, vim.inspect(answer))
end

local function here()
  return vim.lsp.util.make_position_params(0, "utf-16")
end

local function colour(text)
  go_to(text)
  return vim.fn.synIDattr(vim.fn.synID(vim.fn.line("."), vim.fn.col("."), 1), "name")
end

local function check()
  same(vim.tbl_map(colour, { "func", "@sum", "ptradd", "%n", "i64", "410", "// " }), {
    "hirKeyword", "hirSymbol", "hirOperation", "hirValue", "hirType", "hirNumber", "hirComment",
  })

  -- The error is to the right of characters that take one, two and four bytes.
  wait_for("the error", function() return #vim.diagnostic.get(0) == 1 end)
  local problem = vim.diagnostic.get(0)[1]
  local place = { problem.lnum, problem.col, problem.end_lnum, problem.end_col }
  same(vim.api.nvim_buf_get_text(0, place[1], place[2], place[3], place[4], {}), { "%oops" })
  same(problem.message, "the value `%oops` is not defined")

  go_to("%acc, %oops")
  vim.lsp.buf.definition()
  wait_for("the jump", function() return vim.fn.line(".") == 2 end)
  same(vim.fn.getline("."):sub(vim.fn.col(".")):sub(1, 6), "%acc =")

  go_to("%größe")
  vim.lsp.buf.references()
  wait_for("the references", function() return #vim.fn.getqflist() > 0 end)
  same(vim.tbl_map(function(item) return item.lnum end, vim.fn.getqflist()), { 3, 4 })
  vim.cmd("cclose")

  vim.api.nvim_buf_set_text(0, place[1], place[2], place[3], place[4], { "%x" })
  wait_for("the error to go", function() return #vim.diagnostic.get(0) == 0 end)

  go_to("%größe")
  local hover = ask("hover", here()).contents
  same(hover.kind, "markdown")
  for _, words in ipairs({ "%größe: ptr", "SCEV {%a, +, 4}", "hist<1: 410, 4: 590>", "59.0% ###" }) do
    assert(hover.value:find(words, 1, true), words .. " is not in " .. hover.value)
  end

  local symbol = ask("documentSymbol", here())[1]
  same({ symbol.name, symbol.range["end"].line, symbol.children }, { "@sum", 8, {} })

  vim.lsp.buf.rename("p")
  wait_for("the renaming", function() return vim.fn.search("größe", "nw") == 0 end)
  vim.lsp.util.apply_text_edits(ask("formatting", vim.lsp.util.make_formatting_params()), 0, "utf-16")
  vim.cmd("write")
end

local passed, failure = xpcall(check, debug.traceback)
io.stderr:write(failure or "")
vim.cmd(passed and "qall" or "cquit")
