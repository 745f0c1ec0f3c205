-- Recognizes .hir files and attaches `hopt lsp` to them. One server serves all buffers.

local group = vim.api.nvim_create_augroup("hir", {})
local config = { name = "hopt", cmd = { "hopt", "lsp" } }
local client

local function attach(buffer)
  if vim.lsp.start then
    vim.lsp.start(config, { bufnr = buffer })
    return
  end
  -- Neovim 0.7 has no vim.lsp.start.
  if not (client and vim.lsp.get_client_by_id(client)) then
    client = vim.lsp.start_client(config)
  end
  if client then
    vim.lsp.buf_attach_client(buffer, client)
  end
end

vim.api.nvim_create_autocmd({ "BufNewFile", "BufRead" }, {
  group = group,
  pattern = "*.hir",
  command = "setfiletype hir",
})

vim.api.nvim_create_autocmd("FileType", {
  group = group,
  pattern = "hir",
  callback = function(event)
    vim.bo[event.buf].commentstring = "// %s"
    if vim.fn.executable("hopt") == 1 then
      attach(event.buf)
    else
      vim.notify_once("hopt is not on the PATH, so .hir has no language server", vim.log.levels.WARN)
    end
  end,
})
