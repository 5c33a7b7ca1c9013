"""Files in and out. Reading takes four steps, none of which calls back:

1. bytes to a `Table`: `formats`, with `text_files`, `delimited` and `workbook`;
2. a table to the roles of its columns: `roles`, with `header`, `names`, `columns` and the rules for
   each kind of table (`fact_roles`, `entity_roles`, `catalogue_roles`);
3. roles to facts and details, which fill a `Source`: `facts` and `items`; or `catalogue`, and then
   `catalogue_graph`;
4. a `Source` to a `Dataset`: `source`.

`readers` has the layouts, which say what to take through these steps. `filled` writes a
sheet back.
"""
