"""Files in and out. Reading takes four steps, none of which calls back:

1. bytes to a `Table`: `formats`, with `text_files`, `delimited` and `workbook`;
2. a table to the roles of its columns: `roles`, with `header`, `names` and `columns`;
3. roles to facts and details: `facts` and `items`, which fill a `Source`;
4. a `Source` to a `Dataset`: `source`.

`readers` has the layouts, which say what to take through these steps. `filled` writes a
sheet back.
"""
