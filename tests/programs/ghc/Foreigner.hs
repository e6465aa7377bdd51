-- Loses 1,000 bytes in 10 blocks from Main.loseUnsafely, 2,000 in 10 from Main.loseSafely, on
-- another thread, and 3,000 in 10 from Main.loseDeeply. Keeps 400 bytes in a byte array, 500 in a
-- CAF, 600 on a blocked thread's stack, 700 in a StablePtr and 800 with a finalizer that is due.
-- With "safe" or "unsafe" it ends by that kind of call to C's exit, so the runtime is still up.
module Main where

import Control.Concurrent
import Control.Monad
import Foreign hiding (void)
import Foreign.C
import System.Environment (getArgs)
import System.IO.Unsafe (unsafePerformIO)

foreign import ccall safe "malloc" safeMalloc :: CSize -> IO (Ptr Word8)
foreign import ccall safe "exit" safeExit :: CInt -> IO ()
foreign import ccall unsafe "exit" unsafeExit :: CInt -> IO ()

{-# NOINLINE use #-}
use :: Ptr Word8 -> IO ()
use block = poke block 1

{-# NOINLINE loseUnsafely #-}
loseUnsafely :: Int -> IO ()
loseUnsafely size = mallocBytes size >>= use

{-# NOINLINE loseSafely #-}
loseSafely :: CSize -> IO ()
loseSafely size = safeMalloc size >>= use

{-# NOINLINE recurse #-}
recurse :: Int -> IO Int
recurse 0 = mallocBytes 300 >>= use >> return 0
recurse n = recurse (n - 1) >>= \depth -> return $! depth + 1

-- Its frame is several chunks of stack away from the call.
{-# NOINLINE loseDeeply #-}
loseDeeply :: Int -> IO ()
loseDeeply n = recurse n >>= \depth -> when (depth /= n) (fail "bad depth")

{-# NOINLINE scratch #-}
scratch :: Ptr Word8
scratch = unsafePerformIO (mallocBytes 500)

main :: IO ()
main = do
  ending <- getArgs
  array <- mallocForeignPtr
  withForeignPtr array (\slot -> mallocBytes 400 >>= \block -> poke slot (block :: Ptr ()))
  use scratch
  [gate, done] <- replicateM 2 newEmptyMVar
  _ <- forkIO (mallocBytes 600 >>= \block -> putMVar done () >> takeMVar gate >> use block)
  takeMVar done
  _ <- (mallocBytes 700 :: IO (Ptr ())) >>= newStablePtr
  _ <- (mallocBytes 800 :: IO (Ptr ())) >>= newForeignPtr finalizerFree
  _ <- forkIO (replicateM_ 10 (loseSafely 200) >> putMVar done ())
  takeMVar done
  replicateM_ 10 (loseDeeply 1500)
  replicateM_ 10 (loseUnsafely 100)
  when (ending == ["safe"]) (safeExit 0)
  when (ending == ["unsafe"]) (unsafeExit 0)
  use scratch >> touchForeignPtr array >> putMVar gate ()
