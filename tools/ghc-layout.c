/* Prints one `struct ghc_layout` from GHC's own headers. Run by tools/ghc-layout. */
#include <stddef.h>
#include <stdio.h>

/* The others need this one first. */
#include "Rts.h"

#include "DerivedConstants.h"
#include "ghcversion.h"
#include "unwind/ghc_frame.h"

/* What dowse takes to be the same in every version. */
#define ASSUME(fact) _Static_assert(fact, #fact)
#define PAYLOAD_WORD(type, field) ((offsetof(type, field) - sizeof(StgHeader)) / 8)
ASSUME(GHC_COMPACT_NFDATA == COMPACT_NFDATA && GHC_RET_SMALL == RET_SMALL && GHC_TSO == TSO);
ASSUME(N_CLOSURE_TYPES <= GHC_TYPE_COUNT && ARG_PPPPPPPP == 28);
ASSUME(BLOCK_SIZE == GHC_BLOCK_BYTES && MBLOCK_SIZE == GHC_MEGABLOCK_BYTES);
ASSUME(sizeof(bdescr) == GHC_DESCRIPTOR_BYTES);
ASSUME(offsetof(bdescr, gen) == 32 && offsetof(bdescr, flags) == 46);
ASSUME(offsetof(bdescr, blocks) == 48 && BF_PINNED == 4 && BF_COMPACT == 512);
ASSUME(PAYLOAD_WORD(StgWeak, key) == 1 && PAYLOAD_WORD(StgWeak, link) == 4);
ASSUME(PAYLOAD_WORD(StgCompactNFData, totalW) == 0 && PAYLOAD_WORD(StgStack, sp) == 1);
ASSUME(PAYLOAD_WORD(StgIndStatic, saved_info) == 2 && PAYLOAD_WORD(StgStack, stack) == 2);
ASSUME(OFFSET_Capability_mut_lists == OFFSET_Capability_no + 72);
ASSUME(ThreadKilled == 3 && ThreadComplete == 4 && BlockedOnMVarRead == 14);

#define SHOW(name, value) printf(" ." #name "=%d,", (int)(value))

static void show_way(void)
{
    SHOW(version, __GLASGOW_HASKELL__);
#ifdef THREADED_RTS
    SHOW(is_threaded, 1);
#endif
#ifdef PROFILING
    SHOW(is_profiled, 1);
#endif
    SHOW(header_bytes, sizeof(StgHeader));
    SHOW(info_bytes, sizeof(StgInfoTable));
    SHOW(trec_entry_bytes, sizeof(TRecEntry));
    SHOW(trec_chunk_bytes, sizeof(StgTRecChunk));
}

static void show_thread(void)
{
    SHOW(thread.bytes, sizeof(StgTSO));
    SHOW(thread.link, offsetof(StgTSO, _link));
    SHOW(thread.next, offsetof(StgTSO, global_link));
    SHOW(thread.stack, offsetof(StgTSO, stackobj));
    SHOW(thread.what_next, offsetof(StgTSO, what_next));
    SHOW(thread.why_blocked, offsetof(StgTSO, why_blocked));
    SHOW(thread.block_info, offsetof(StgTSO, block_info));
    SHOW(thread.id, offsetof(StgTSO, id));
    SHOW(thread.trec, offsetof(StgTSO, trec));
    SHOW(thread.exceptions, offsetof(StgTSO, blocked_exceptions));
    SHOW(thread.queues, offsetof(StgTSO, bq));
#if __GLASGOW_HASKELL__ >= 906
    SHOW(thread.label, offsetof(StgTSO, label));
#endif
}

static void show_scheduler(void)
{
    SHOW(generation.threads, offsetof(generation, threads));
    SHOW(generation.weaks, offsetof(generation, weak_ptr_list));
    SHOW(generation.older, offsetof(generation, to));
    SHOW(generation.old_threads, offsetof(generation, old_threads));
    SHOW(generation.old_weaks, offsetof(generation, old_weak_ptr_list));
    SHOW(capability.thread, OFFSET_Capability_r + offsetof(StgRegTable, rCurrentTSO));
    SHOW(capability.nursery, OFFSET_Capability_r + offsetof(StgRegTable, rCurrentNursery));
    SHOW(capability.number, OFFSET_Capability_no);
    SHOW(capability.weaks, OFFSET_Capability_weak_ptr_list_hd);
}

static void show_provenance(void)
{
#if __GLASGOW_HASKELL__ >= 906
    SHOW(ipe.node_bytes, sizeof(IpeBufferListNode));
    SHOW(ipe.count, offsetof(IpeBufferListNode, count));
    SHOW(ipe.strings, offsetof(IpeBufferListNode, string_table));
    SHOW(ipe.entries, offsetof(IpeBufferListNode, entries));
    SHOW(ipe.entry_bytes, sizeof(IpeBufferEntry));
    SHOW(ipe.name, offsetof(IpeBufferEntry, table_name));
    SHOW(ipe.label, offsetof(IpeBufferEntry, label));
    SHOW(ipe.file, offsetof(IpeBufferEntry, src_file));
    SHOW(ipe.span, offsetof(IpeBufferEntry, src_span));
#endif
#if __GLASGOW_HASKELL__ >= 908
    SHOW(ipe.tables, offsetof(IpeBufferListNode, tables));
#endif
#if __GLASGOW_HASKELL__ >= 910
    SHOW(ipe.node_module, offsetof(IpeBufferListNode, module_name));
#elif __GLASGOW_HASKELL__ >= 906
    SHOW(ipe.entry_module, offsetof(IpeBufferEntry, module_name));
#endif
}

int main(void)
{
    printf("{");
    show_way();
    show_thread();
    show_scheduler();
    show_provenance();
    printf(" },\n");
    return 0;
}
