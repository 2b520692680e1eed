# Turns rustdoc's JSON for a crate into a line for each fact that a user's program may rely on.
# A compatible change only adds lines. So a line names all the members of what may not grow, and none of what may.

def kind: keys[0];
def unknown: error("rustdoc's JSON has a form that this program does not know: \(tojson)");
def wrap($open; $separator; $close): if length == 0 then "" else $open + join($separator) + $close end;

. as $crate
| def item: $crate.index[tostring] // empty;

# Each public path, with its item. An item of another crate has only the path there.
def exports($path):
  if .inner.use then
    .inner.use as $use
    | [$use.id | item][0]
    | if . == null then {path: "\($path)::\(if $use.is_glob then "*" else $use.name end)", foreign: $use.id}
      elif $use.is_glob then (.inner.module.items // .inner.enum.variants)[] | item | exports($path)
      else .name = $use.name | exports($path) end
  else
    ([$path // empty, .name] | join("::")) as $own
    | {path: $own, item: .}, (.inner.module.items[]? | item | exports($own))
  end;

[$crate.root | item | exports(null)] as $exports
| ($exports | map(select(.item)) | group_by(.item.id)
   | map({key: "\(.[0].item.id)", value: (map(.path) | min_by([length, .]))}) | from_entries) as $public

# Modules of other crates are left out, since an item may move between private ones.
| def name:
    $public[tostring] // ($crate.paths[tostring].path | values | "\(.[0] | sub("^(core|alloc)$"; "std"))::\(.[-1])")
    // "{private}";

def render:
  def arguments:
    if . == null then ""
    elif .parenthesized then
      .parenthesized | "(\(.inputs | map(render) | join(", ")))\(.output | if . then " -> \(render)" else "" end)"
    else
      .angle_bracketed
      | [(.args[] | .lifetime // .const.expr // (.type | render)),
         (.constraints[] | "\(.name) = \(.binding | .equality.type // {impl_trait: .constraint} | render)")]
      | wrap("<"; ", "; ">")
    end;
  def named: (.id | name) + (.args | arguments);
  if . == null then "()"
  else
    kind as $kind
    | .[$kind]
    | if $kind | IN("generic", "primitive", "outlives") then .
      elif $kind == "resolved_path" then named
      elif $kind == "trait_bound" then (if .modifier == "maybe" then "?" else "" end) + (.trait | named)
      elif $kind == "use" then "use<\(map(.[]) | join(", "))>"
      elif $kind == "borrowed_ref" then
        "&\([.lifetime // empty, (select(.is_mutable) | "mut"), (.type | render)] | join(" "))"
      elif $kind == "raw_pointer" then "*\(if .is_mutable then "mut" else "const" end) \(.type | render)"
      elif $kind == "tuple" then "(\(map(render) | join(", ")))"
      elif $kind == "slice" then "[\(render)]"
      elif $kind == "array" then "[\(.type | render); \(.len)]"
      elif $kind == "impl_trait" then "impl \(map(render) | sort | join(" + "))"
      elif $kind == "dyn_trait" then "dyn \([(.traits[].trait | named), .lifetime // empty] | sort | join(" + "))"
      elif $kind == "qualified_path" then "\(.self_type | render)::\(.name)"
      elif $kind == "function_pointer" then
        (if .header.is_unsafe then "unsafe " else "" end) + (if .header.is_async then "async " else "" end)
        + (.header.abi | if . == "Rust" then "" else "extern \(kind) " end)
        + "fn(\(.sig.inputs | map(.[1] | render) | join(", "))) -> \(.sig.output | render)"
      else unknown end
  end;

def bounds: map(render) | sort | wrap(": "; " + "; "");

def generics:
  (.params | map(select(.kind.type.is_synthetic | not)
     | .name + (.kind.type.bounds // [] | bounds) + (.kind.type.default | if . then " = \(render)" else "" end))
   | wrap("<"; ", "; ">"))
  + (.where_predicates | map(.bound_predicate | if . then (.type | render) + (.bounds | bounds) else empty end)
     | wrap(" where "; ", "; ""));

def may_grow: any(.attrs[]; . == "non_exhaustive");

# Of a struct or a variant. A field that is private is null.
def fields:
  (.inner.struct // .inner.variant).kind
  | if type == "string" then []
    else .tuple // (.plain // .struct | .fields + [select(.has_stripped_fields) | null]) end
  | map(item // null);

def facts($path):
  def members: item | facts("\($path)::\(.name)");
  # Only these auto traits can be named in stable Rust.
  def is_nameable: (.is_synthetic | not) or (.trait.path | IN("Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe"));
  def implementations:
    item | .inner.impl | select(.blanket_impl == null and (.is_negative | not) and is_nameable)
    | if .trait then
        "impl\(.generics | generics) \({resolved_path: .trait} | render) for \(.for | render)" as $head
        # No program can name a private type, such as the one in `Arc<Partner>`.
        | select($head | contains("{private}") | not)
        | $head, (.items[] | item | select(.inner.assoc_type) | "\($head): \(.name) = \(.inner.assoc_type.type | render)")
      else
        (.generics | generics) as $generics | .items[] | members | . + ([$generics | select(. != "")] | wrap(" in impl"; ""; ""))
      end;
  def shape:
    (.inner.struct // .inner.variant).kind as $form
    | (fields[] | values | "field \($path).\(.name): \(.inner.struct_field | render)"),
      (select((may_grow | not) and all(fields[]; . != null))
       # The ABI's tables grow at their end, and the frozen header guards their layout.
       | select($path | IN("message_transform_api::abi::" + ("Host", "Class", "Library")) | not)
       | "literal \($path)\(if $form | type == "string" then "" else " {\(fields | map(.name) | sort | join(", "))}" end)");
  . as $item
  | (.inner | kind) as $kind
  | .inner[$kind]
  | if $kind | IN("module", "macro", "proc_macro") then "\($kind) \($path)"
    elif $kind == "function" then
      "function \($path)\(.generics | generics): \({function_pointer: .} | render)",
      (select(.header.is_const) | "const function \($path)")
    elif $kind | IN("constant", "assoc_const", "static") then "\($kind) \($path): \(.type | render)"
    elif $kind == "type_alias" then "type \($path)\(.generics | generics) = \(.type | render)"
    elif $kind == "assoc_type" then "type \($path)\(.bounds | bounds)"
    elif $kind == "variant" then "variant \($path)", ($item | shape)
    elif $kind == "struct" then "struct \($path)\(.generics | generics)", ($item | shape), (.impls[] | implementations)
    elif $kind == "enum" then
      "enum \($path)\(.generics | generics)", (.variants[] | members), (.impls[] | implementations),
      (select($item | may_grow | not) | "exhaustive \($path) {\([.variants[] | item | .name] | join(", "))}")
    elif $kind == "trait" then
      ([.items[] | item | select(.inner[] | .has_body == false or (has("bounds") and .type == null)
                                 or (has("value") and .value == null)) | .name] | sort) as $required
      | "\(if .is_unsafe then "unsafe " else "" end)trait \($path)\(.generics | generics)\(.bounds | bounds) requires {\($required | join(", "))}",
        (select(.is_dyn_compatible) | "dyn \($path)"), (.items[] | members), (.implementations[] | implementations)
    else $item.inner | unknown end;

$exports[]
| .path as $path
| (.item.id // .foreign | name) as $original
| if $original == $path then .item | facts($path) else "use \($path) = \($original)" end
