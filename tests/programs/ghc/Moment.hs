-- Lets a test look at the heap exactly as GHC's own profiler has just seen it.
{-# LANGUAGE MagicHash #-}
{-# OPTIONS_GHC -O -fno-prof-auto #-}
module Moment (censusAndWait, sayReady) where

import Foreign.C
import GHC.Ptr (Ptr (..))
import System.Mem (performMajorGC)

foreign import ccall safe "write" c_write :: CInt -> CString -> CSize -> IO CLong
foreign import ccall safe "getchar" c_getchar :: IO CInt

sayReady :: IO ()
sayReady = c_write 1 (Ptr "ready\n"#) 6 >> return ()

-- Collects twice, which under a heap profile with -i0 is two censuses, prints "ready" and waits for a
-- byte of input or its end. It allocates nothing meanwhile.
{-# NOINLINE censusAndWait #-}
censusAndWait :: IO ()
censusAndWait = do
  performMajorGC
  performMajorGC
  sayReady
  _ <- c_getchar
  return ()
