"""Read an answer out of a reply, in English or Chinese. What is unclear is not read, and never guessed.

Every kind of answer goes through the same steps:

1. `cutting` removes markup and what is not the answer: a greeting, an echoed question, a made-up next one, a loop.
2. The kind's own module finds the candidates: `letters`, `numbers` (with `numerals`), `formulas`, `yes_no`, `phrases`
   or `short_answers` (with `variants`).
3. `deciding` drops those that are denied or only supposed, prefers the most plainly declared, and gives up on rivals.

`references` finds the part of a reference that answers.
`words` has each language's words for these steps. benchmarks/README.md has the measured rates.
"""
