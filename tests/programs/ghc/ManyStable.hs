-- Usage: ManyStable COUNT ENDING. Loses 1,000 bytes, after it has made COUNT stable pointers, each to
-- a block of 24 bytes. With "return" it frees them all. With "exit" it keeps them, and calls C's exit.
module Main where

import Control.Monad
import Foreign
import Foreign.C
import System.Environment (getArgs)

foreign import ccall safe "exit" safeExit :: CInt -> IO ()

{-# NOINLINE lose #-}
lose :: Int -> IO ()
lose size = mallocBytes size >>= \block -> poke block (1 :: Word8)

main :: IO ()
main = do
  [count, ending] <- getArgs
  lose 1000
  pointers <- replicateM (read count) ((mallocBytes 24 :: IO (Ptr ())) >>= newStablePtr)
  when (ending == "exit") (safeExit 0)
  forM_ pointers $ \pointer -> deRefStablePtr pointer >>= free >> freeStablePtr pointer
