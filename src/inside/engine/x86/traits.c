#include "engine/x86/traits.h"

#include "base/macros.h"
#include "engine/x86/computation.h"

/* The names are as for traits_is_among. Of the classes, the first that fits is taken. */
static const struct {
    uint16_t trait;
    const char *names;
} rows[] = {
    {COMPUTES_OTHER, "cmpxchg* movmsk* pmovmskb movdir64b pshufbitqmb vfmaddc*"},
    {COMPUTES_SHUFFLE,
     "bswap movbe xchg pshuf* shuf* unpck* punpck* kunpck* palignr align? pslldq psrldq blend* "
     "pblend* "
     "pinsr? pextr? insertps insertf* inserti* extract* broadcast* pbroadcast? perm* movhlps "
     "movlhps movhp? vmovlp? movddup movs?dup pmov?x?? compress* pcompress? expand* pexpand?"},
    {COMPUTES_MOVE, "mov movzx movsx movsxd cmov* push pop cbw cwde cdqe movd movq movw movap? "
                    "movup? movdq* movlp? "
                    "movq2dq movnt* movdiri movs? lddqu kmov? lods? stos? fcmov*"},
    {COMPUTES_BITWISE, "and andn or xor not pand* por* pxor* andp? andnp? orp? xorp? pternlog? "
                       "kand* kor? kxor? kxnor? knot?"},
    {COMPUTES_ADD, "add adc adcx adox sub sbb inc dec neg lea xadd blsi blsmsk blsr padd? psub? "
                   "pmull? kadd?"},
    {COMPUTES_SHIFT, "shl shr sar rol ror rcl rcr shld shrd shlx shrx sarx rorx psll* psrl* psra* "
                     "prol* pror* pshld* pshrd* kshift*"},
    {COMPUTES_COMPARE, "cmp test bt comis? ucomis? ptest testp? kortest? ktest? fcomi* fucomi*"},
    {COMPUTES_LANES,
     "addp? adds? addsubp? subp? subs? mulp? muls? divp? divs? minp? mins? maxp? maxs? sqrt* "
     "rsqrt* "
     "rcp* round* rndscale* cmpp? cmps? vfmadd* vfmsub* vfnm* padd* "
     "psub* pabs? pavg? pmin* pmax* pmul?dq pmuldq pmulh* pmaddwd pmaddubsw psign? pcmpeq? "
     "pcmpgt? vpcmp? vpcmpu? ptestm? ptestnm? vpopcnt? plzcnt?"},

    {TRAIT_SAME_CANCELS, "xor sub sbb cmp pxor* xorp? pandn* andnp? psub* pcmpeq? pcmpgt? kxor? "
                         "kxnor? kandn?"},
    {TRAIT_PUSHES, "fld fld1 fldl* fldpi fldz fild fbld fptan fsincos fxtract fdecstp"},
    {TRAIT_POPS, "faddp fsubp fsubrp fmulp fdivp fdivrp fstp* fistp fisttp fbstp fcomp* fucomp* "
                 "ficomp fcomip fucomip ffreep fpatan fyl2x* fincstp"},
    {TRAIT_POPS_AGAIN, "fcompp fucompp"},
    {TRAIT_SAVES_X87, "fnsave fnstenv fxsave* xsave*"},
    {TRAIT_LOADS_X87, "fninit fnsave frstor fldenv fxrstor* xrstor*"},
    {TRAIT_AND_VECTORS, "fxsave* xsave* fxrstor* xrstor*"},
    {TRAIT_WHOLE_VECTORS, "movhlps movlhps movhp? unpckh* punpckh* extract* pextr? extrq insertq"},
};

static bool fits(const char *name, const char *pattern)
{
    while (*name && (*pattern == *name || *pattern == '?'))
        name++, pattern++;
    return *pattern == '*' || (!*name && (*pattern == ' ' || !*pattern));
}

bool traits_is_among(const char *name, const char *names)
{
    for (const char *next = names; *next; next++) {
        bool starts_name = next == names || next[-1] == ' ';
        if (starts_name && (fits(name, next) || (*name == 'v' && fits(name + 1, next))))
            return true;
    }
    return false;
}

unsigned traits_of(ZydisMnemonic mnemonic)
{
    static uint16_t traits[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    if (traits[mnemonic])
        return traits[mnemonic];
    unsigned found = TRAIT_KNOWN;
    for (size_t i = ARRAY_COUNT(rows); i--;) {
        if (traits_is_among(ZydisMnemonicGetString(mnemonic), rows[i].names))
            found = (rows[i].trait <= TRAIT_CLASS ? found & ~TRAIT_CLASS : found) | rows[i].trait;
    }
    traits[mnemonic] = found;
    return found;
}
