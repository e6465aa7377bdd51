/* Strings, containers and wrappers. One whose fields are not where they are expected is shown with
 * its real members. */
#include "types/languages/cxx.h"
#include "types/languages/rust.h"
#include "types/values/describer.h"

enum {
    RUST_COUNTS_BYTES = 16, /* before the value of an Rc or an Arc */
    GNU_STRING_BYTES = 32,
};

/* The first field that has one of the @names. */
static struct member any_field(struct type *type, const char *const *names)
{
    struct member found = {0};
    for (; *names && !found.type; names++)
        found = type_field(type, *names);
    return found;
}

static bool wrap(struct data_draft *draft, struct member inner)
{
    if (!inner.type)
        return false;
    inner.name = NULL;
    draft->made.form = DATA_STRUCT;
    draft_add_field(draft, inner);
    return true;
}

static bool point(struct data_draft *draft, uint64_t offset)
{
    draft->made.form = DATA_POINTER;
    draft->made.address_at = offset;
    return true;
}

static bool count(struct data_draft *draft, enum data_form form, struct member length)
{
    if (!length.type)
        return false;
    draft->made.form = form;
    draft->made.length_at = length.offset;
    return true;
}

/* The items lie in a row at @start. */
static bool list(struct data_draft *draft, enum data_form form, struct member start,
                 struct member length, struct type *item)
{
    if (!start.type || (!item && form != DATA_STRING) || !count(draft, form, length))
        return false;
    draft->made.address_at = start.offset;
    draft->made.target = item ? describer_type(draft->describer, item) : NO_INDEX;
    return true;
}

/* clang may leave out the members of std::string, so the ABI says where they are. */
static bool describe_cxx_string(struct data_draft *draft)
{
    if (cxx_is_llvm(draft->type)) {
        draft->made.form = DATA_LLVM_STRING;
        return true;
    }
    draft->made.form = draft->type->bytes == GNU_STRING_BYTES ? DATA_STRING : DATA_C_STRING;
    draft->made.address_at = 0;
    draft->made.length_at = 8;
    return true;
}

static void add_alternative(struct data_draft *draft, struct member value, uint64_t tag)
{
    struct data_field *field = draft_add_field(draft, value);
    field->value = tag;
    field->has_value = true;
}

static bool describe_optional(struct data_draft *draft)
{
    if (!count(draft, DATA_VARIANTS, cxx_field(draft->type, "_M_engaged", "__engaged_")))
        return false;
    draft->made.count = 1;
    add_alternative(draft, (struct member){.name = "nullopt"}, 0);
    add_alternative(draft, (struct member){.type = type_argument(draft->type, 0)}, 1);
    return true;
}

static bool describe_variant(struct data_draft *draft)
{
    struct member index = cxx_field(draft->type, "_M_index", "__index");
    struct member rest = cxx_field(draft->type, "_M_u", "__data");
    if (!rest.type || !count(draft, DATA_VARIANTS, index))
        return false;
    draft->made.count = min_u64(index.type->bytes, 8);
    for (unsigned i = 0; rest.type && i < UINT8_MAX; i++) {
        struct type *value =
            type_argument(any_field(rest.type, WORDS("_M_first", "__head")).type, 0);
        if (value)
            add_alternative(draft, (struct member){.type = value, .offset = rest.offset}, i);
        rest.type = any_field(rest.type, WORDS("_M_rest", "__tail")).type;
    }
    return true;
}

static bool describe_deque(struct data_draft *draft, struct type *item)
{
    if (cxx_is_llvm(draft->type))
        return count(draft, DATA_COUNTED, type_field(draft->type, "__size_"));
    if (!item || !count(draft, DATA_DEQUE, type_field(draft->type, "_M_start")))
        return false;
    draft->made.target = describer_type(draft->describer, item);
    return true;
}

/* @name is the class's own, so that one that is nested in a container is not taken for it. */
static bool describe_cxx(struct data_draft *draft, const char *name)
{
    struct type *type = draft->type, *item = type_argument(type, 0);
    if (starts_with(name, "basic_string<char,"))
        return describe_cxx_string(draft);
    if (starts_with(name, "basic_string_view<char,"))
        return list(draft, DATA_STRING, any_field(type, WORDS("_M_str", "__data_", "__data")),
                    any_field(type, WORDS("_M_len", "__size_", "__size")), NULL);
    if (starts_with(name, "vector<") && !starts_with(name, "vector<bool,"))
        return list(draft, DATA_SPAN, cxx_field(type, "_M_start", "__begin_"),
                    cxx_field(type, "_M_finish", "__end_"), item);
    if (starts_with(name, "deque<"))
        return describe_deque(draft, item);
    if (starts_with_any(name, WORDS("list<", "map<", "multimap<", "set<", "multiset<")))
        return count(draft, DATA_COUNTED,
                     any_field(type, WORDS("_M_node_count", "_M_size", "__size_alloc_", "__pair3_",
                                           "__size_")));
    if (starts_with(name, "unordered_"))
        return count(draft, DATA_COUNTED,
                     any_field(type, WORDS("_M_element_count", "__p2_", "__size_")));
    if (starts_with(name, "unique_ptr<"))
        return point(draft, cxx_is_llvm(type) ? 0 : type->bytes - 8);
    if (starts_with_any(name, WORDS("shared_ptr<", "weak_ptr<")))
        return point(draft, 0);
    if (starts_with(name, "optional<"))
        return describe_optional(draft);
    if (starts_with(name, "variant<"))
        return describe_variant(draft);
    if (starts_with(name, "atomic<"))
        return wrap(draft, (struct member){.type = item});
    return starts_with_any(name, WORDS("array<", "queue<", "stack<", "priority_queue<")) &&
           wrap(draft, any_field(type, WORDS("_M_elems", "__elems_", "c")));
}

/* rustc writes a wide pointer as a struct, of the address and a length or a vtable. */
static bool describe_wide_pointer(struct data_draft *draft, const char *name)
{
    const struct member_vector *members = type_members(draft->type);
    if (members->count != 2 || members->items->type->kind != TYPE_POINTER)
        return false;
    struct member start = members->items[0], length = members->items[1];
    if (!length.name || strcmp(length.name, "length") != 0)
        return point(draft, start.offset);
    bool is_shared = strstr(name, " alloc::sync::ArcInner<") || strstr(name, " alloc::rc::Rc");
    if (is_shared && !ends_with(name, "<str>"))
        return count(draft, DATA_COUNTED, length);
    draft->made.count = is_shared ? RUST_COUNTS_BYTES : 0;
    if (is_shared || ends_with(name, "&str") || ends_with(name, " str") ||
        starts_with(name, "alloc::boxed::Box<str,"))
        return list(draft, DATA_STRING, start, length, NULL);
    return list(draft, DATA_COUNTED, start, length, type_target(start.type));
}

static bool describe_rust(struct data_draft *draft, const char *name)
{
    struct type *type = draft->type;
    if (*name == '&' || *name == '*' || starts_with(name, "alloc::boxed::Box<"))
        return describe_wide_pointer(draft, name);
    if (strcmp(name, "alloc::string::String") == 0)
        return list(draft, DATA_STRING, type_field(type, "pointer"), type_field(type, "len"), NULL);
    if (starts_with(name, "alloc::vec::Vec<"))
        return list(draft, DATA_COUNTED, type_field(type, "pointer"), type_field(type, "len"),
                    type_argument(type, 0));
    if (starts_with_any(name, WORDS("bytes::bytes::Bytes", "bytes::bytes_mut::BytesMut")))
        return list(draft, DATA_STRING, type_field(type, "ptr"), type_field(type, "len"), NULL);
    if (starts_with_any(name,
                        WORDS("std::collections::hash::map::HashMap<",
                              "std::collections::hash::set::HashSet<", "hashbrown::map::HashMap<")))
        return count(draft, DATA_COUNTED, type_field(type, "items"));
    if (starts_with_any(name, WORDS("alloc::collections::btree::map::BTreeMap<",
                                    "alloc::collections::vec_deque::VecDeque<",
                                    "alloc::collections::linked_list::LinkedList<")))
        return count(draft, DATA_COUNTED, any_field(type, WORDS("length", "len")));
    if (!rust_is_library(type) || type->kind != TYPE_STRUCT)
        return false;
    const struct member_vector *members = type_members(type);
    if (starts_with_any(dwarf_diename(&type->die), WORDS("Mutex<", "RwLock<", "RefCell<"))) {
        const struct member *value =
            VECTOR_FIND(member, members, starts_with_any(member->name, WORDS("data", "value")));
        if (value)
            return wrap(draft, *value);
    }
    return VECTOR_SUM(member, members, member->type->bytes > 0) == 1 &&
           wrap(draft, *VECTOR_FIND(member, members, member->type->bytes > 0));
}

bool standard_values_describe(struct data_draft *draft)
{
    struct type *type = draft->type;
    if (type->dialect == DIALECT_RUST)
        return describe_rust(draft, type_name(type));
    return type->dialect == DIALECT_CXX && cxx_standard_name(type) &&
           describe_cxx(draft, dwarf_diename(&type->die) ?: "");
}
