" Colours for hopt's .hir. Of the rules that match at one place, the last wins.

if exists("b:current_syntax")
  finish
endif

syntax iskeyword @,48-57,_,.,$,192-255
syntax match hirOperation /\%(\%(^\|%\S\+\%(\s*,\s*%\S\+\)*\s*=\)\s*\)\@200<=\<\h\k*/
syntax keyword hirKeyword hir source func global alias ifunc constructor destructor for to step carry while do if else
syntax keyword hirConstant true false null poison inf nan zero
syntax match hirType /\<\%([if]\d\+\|ptr\)\>/
syntax match hirNumber /-\?\<\%(0x\x\+\|\d\+\%(\.\d\+\|\.\.\d*\)\?\%([eE][-+]\?\d\+\)\?\)/
syntax match hirString /"\%([^"\\]\|\\.\)*"\?/
syntax match hirValue /%\%(\k\+\|"\%([^"\\]\|\\.\)*"\)/
syntax match hirLabel /\^\%(\k\+\|"\%([^"\\]\|\\.\)*"\)/
syntax match hirSymbol /@\%(\k\+\|"\%([^"\\]\|\\.\)*"\)/
syntax match hirComment "//.*" contains=@Spell

highlight default link hirOperation Statement
highlight default link hirKeyword Keyword
highlight default link hirConstant Constant
highlight default link hirType Type
highlight default link hirNumber Number
highlight default link hirString String
highlight default link hirValue Identifier
highlight default link hirLabel Label
highlight default link hirSymbol Function
highlight default link hirComment Comment

let b:current_syntax = "hir"
