-- Lets a test look at the heap exactly as GHC's own profiler has just seen it.
{-# LANGUAGE MagicHash #-}
module Moment (censusAndWait) where

import Foreign
import Foreign.C
import GHC.Ptr (Ptr (..))
import System.Mem (performMajorGC)

foreign import ccall "&performHeapProfile" censusIsDue :: Ptr Word8
foreign import ccall safe "write" c_write :: CInt -> CString -> CSize -> IO CLong
foreign import ccall safe "getchar" c_getchar :: IO CInt

-- Takes a census if the program runs with a heap profile, prints "ready" and waits for a byte of
-- input or its end. It allocates nothing meanwhile.
{-# NOINLINE censusAndWait #-}
censusAndWait :: IO ()
censusAndWait = do
  performMajorGC
  poke censusIsDue 1
  performMajorGC
  _ <- c_write 1 (Ptr "ready\n"#) 6
  _ <- c_getchar
  return ()
