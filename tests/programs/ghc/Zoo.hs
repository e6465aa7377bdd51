-- Keeps some of every kind of closure, stack frame and root alive, and waits. Each kind of holder
-- has a constructor of its own to hold, so that a wrong count names the culprit. "pinned" adds
-- small pinned arrays, and with "spin" it waits in a loop that does not allocate.
{-# LANGUAGE CPP, MagicHash, UnboxedTuples #-}
module Main where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Foreign hiding (void)
import GHC.Conc
import GHC.Exts
import GHC.IO (IO (..), unIO, unsafePerformIO)
import Moment
import System.Environment (getArgs)
import System.Mem.StableName
import System.Mem.Weak

data InCaf = InCaf !Int
data InArray = InArray !Int
data InSmallArray = InSmallArray !Int
data InStablePtr = InStablePtr !Int
data InTVar = InTVar !Int
data InMVar = InMVar !Int
data InPartial = InPartial !Int
data InDeepStack = InDeepStack !Int
data InBigFrame = InBigFrame !Int
data InFrozen = InFrozen !Int
data InContinuation = InContinuation !Int
data InLiveWeak = InLiveWeak !Int
data InChainedWeak = InChainedWeak !Int
data InDeadWeak = InDeadWeak !Int
data InCompact = InCompact !Int
data Unselected = Unselected !Int

data Arrays = Arrays (MutableArray# RealWorld InArray) (Array# InArray)
  (SmallMutableArray# RealWorld InSmallArray) (MutableByteArray# RealWorld) Compact#

{-# NOINLINE keep #-}
keep :: a -> IO ()
keep x = IO $ \s -> case touch# x s of s' -> (# s', () #)

{-# NOINLINE fresh #-}
fresh :: (Int -> a) -> Int -> IO a
fresh make n = newIORef n >>= readIORef >>= evaluate . make

{-# NOINLINE table #-}
table :: [InCaf]
table = unsafePerformIO (mapM (fresh InCaf) [1 .. 300])

arrays :: IO Arrays
arrays = do
  [large, frozen] <- mapM (fresh InArray) [1, 2]
  small <- fresh InSmallArray 1
  packed <- mapM (fresh InCompact) [1 .. 2000]
  IO $ \s0 -> case newArray# 300000# large s0 of
    (# s1, a #) -> case newArray# 10# frozen s1 of
      (# s2, b #) -> case unsafeFreezeArray# b s2 of
        (# s3, b' #) -> case newSmallArray# 7# small s3 of
          (# s4, c #) -> case newByteArray# 3000001# s4 of
            (# s5, d #) -> case compactNew# 4096## s5 of
              (# s6, e #) -> case compactAdd# e packed s6 of
                (# s7, _ #) -> (# s7, Arrays a b' c d e #)

{-# NOINLINE three #-}
three :: InPartial -> Int# -> InPartial -> Int
three (InPartial a) b (InPartial c) = a + I# b + c

{-# NOINLINE partly #-}
partly :: (InPartial -> Int# -> InPartial -> Int) -> InPartial -> IO (InPartial -> Int)
partly f a = evaluate (f a 7#)

{-# NOINLINE descend #-}
descend :: MVar () -> Int -> IO ()
descend gate 0 = readMVar gate
descend gate n = fresh InDeepStack n >>= \held -> descend gate (n - 1) >> keep held

-- More live words than a small bitmap describes.
#define EIGHT(do, p) do(p/**/0); do(p/**/1); do(p/**/2); do(p/**/3); do(p/**/4); do(p/**/5); do(p/**/6); do(p/**/7)
#define ALL(do) EIGHT(do,a); EIGHT(do,b); EIGHT(do,c); EIGHT(do,d); EIGHT(do,e); EIGHT(do,f); EIGHT(do,g); EIGHT(do,h)
#define MAKE(x) x <- fresh InBigFrame 1
{-# NOINLINE bigFrame #-}
bigFrame :: MVar () -> IO ()
bigFrame gate = do { ALL(MAKE); readMVar gate; ALL(keep) }

-- A thunk that waits in the middle of its evaluation.
{-# NOINLINE stuck #-}
stuck :: MVar () -> Int -> Int
stuck gate n = unsafePerformIO (fresh InFrozen n >>= \held -> readMVar gate >> keep held >> return n)

{-# NOINLINE lazily #-}
lazily :: (a -> b) -> a -> IO (IORef b)
lazily f x = newIORef (f x)

{-# NOINLINE selectLater #-}
selectLater :: (a, b) -> IO (IORef a)
selectLater pair = newIORef (case pair of (first, _) -> first)

blocked :: IO a -> IO ThreadId
blocked action = do
  thread <- forkIO (void action)
  let await = threadStatus thread >>= \status -> when (status == ThreadRunning) (yield >> await)
  await >> return thread

threads :: MVar () -> IO (IORef Int)
threads gate = do
  flag <- newTVarIO False
  _ <- newStablePtr flag
  _ <- blocked (descend gate 5000)
  _ <- blocked (bigFrame gate)
  _ <- blocked (atomically (catchSTM (readTVar flag >>= \set -> unless set retry) rethrow `orElse` retry))
  masked <- blocked (uninterruptibleMask_ (readMVar gate))
  _ <- blocked (killThread masked)
  shared <- lazily (stuck gate) 1
  replicateM_ 2 (blocked (readIORef shared >>= evaluate))
  interrupted <- lazily (stuck gate) 2
  blocked (readIORef interrupted >>= evaluate) >>= killThread
  return interrupted
  where rethrow e = throwSTM (e :: SomeException)

-- The second key is alive only through the first one's value.
weaks :: IO (IORef ())
weaks = do
  [key, second, dead] <- replicateM 3 (newIORef ())
  let attach (IORefKey k) value = IO $ \s -> case mkWeakNoFinalizer# k value s of
        (# s', _ #) -> (# s', () #)
  fresh InChainedWeak 1 >>= attach (keyOf second)
  fresh InLiveWeak 1 >>= \value -> attach (keyOf key) (value, second)
  fresh InDeadWeak 1 >>= \value -> mkWeak dead value Nothing >>= newStablePtr >> return key

data IORefKey = IORefKey (MutVar# RealWorld ())
data Box = Box (MutVar# RealWorld ())

keyOf :: IORef () -> IORefKey
keyOf ref = case unsafeCoerce# ref of Box cell -> IORefKey cell

continuation :: IO (IORef (IO () -> IO ()))
continuation = do
  saved <- newIORef id
#if __GLASGOW_HASKELL__ >= 906
  let save k = unIO (writeIORef saved (\(IO m) -> IO (k m)))
  IO $ \s -> case newPromptTag# s of
    (# s', tag #) -> prompt# tag (unIO (fresh InContinuation 1 >>= \held ->
      IO (control0# tag save) >> keep held)) s'
#endif
  return saved

{-# NOINLINE spin #-}
spin :: Int -> Int
spin n = if n == 0 then 0 else spin (n + 2)

main :: IO ()
main = do
  [withPinned, spinning] <- (\words' -> map (`elem` words') ["pinned", "spin"]) <$> getArgs
  gate <- newEmptyMVar
  _ <- evaluate (length table)
  _ <- fresh InStablePtr 1 >>= newStablePtr
  boxes <- (,) <$> (fresh InTVar 1 >>= newTVarIO) <*> (fresh InMVar 1 >>= newMVar)
  partial <- fresh InPartial 1 >>= partly three
  selected <- fresh Unselected 1 >>= \other -> selectLater (gate, other)
  unselected <- lazily (\n -> (n, n)) 'x' >>= readIORef >>= selectLater
  pinned <- replicateM (if withPinned then 100 else 0) (mallocForeignPtrBytes 40 :: IO (ForeignPtr ()))
  rest <- (,,,,) <$> arrays <*> threads gate <*> weaks <*> continuation <*> makeStableName gate
  copies <- forM [1 .. 20] $ \n ->
    let text = take (n + 99) "a string that is there many times" in sum (map fromEnum text) `seq` return text
  if spinning then sayReady >> evaluate (spin 1) >> return () else censusAndWait
  keep (copies, gate, boxes, partial, selected, unselected, pinned, rest)
  print (length (filter (\(InCaf n) -> n > 0) table))
