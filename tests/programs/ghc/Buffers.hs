-- Drops 1,000 blocks of 56 bytes, and keeps 10 of 88 in a list. The addresses of all of them stay in a
-- buffer, as they do when a byte array takes the room of dead closures. It ends by C's exit.
module Main where

import Control.Monad
import Data.IORef
import Foreign
import Foreign.C
import System.IO
import System.Mem

foreign import ccall safe "exit" safeExit :: CInt -> IO ()

main :: IO ()
main = do
  buffer <- mallocForeignPtrBytes 16384
  kept <- replicateM 10 (mallocBytes 88 :: IO (Ptr ()))
  holder <- newIORef kept
  withForeignPtr buffer $ \start -> do
    forM_ [0 .. 999] $ \i -> mallocBytes 56 >>= pokeElemOff start i
    pokeArray (advancePtr start 1000) kept
  performMajorGC
  putStrLn "ready" >> hFlush stdout
  _ <- isEOF
  safeExit 0
  touchForeignPtr buffer
  readIORef holder >>= mapM_ free
